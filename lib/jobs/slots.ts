/** Lets a limited number of tasks go on at a time, in the order in which they came. */
export class Slots {
  private readonly waiting = new Set<() => void>();

  constructor(private free: number) {}

  /** The task has its slot until it ends, or calls `leave`. */
  async use<T>(task: (leave: () => void) => Promise<T>): Promise<T> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.waiting.add(resolve));
    let hasLeft = false;
    const leave = (): void => {
      if (!hasLeft) this.passOn();
      hasLeft = true;
    };
    try {
      return await task(leave);
    } finally {
      leave();
    }
  }

  private passOn(): void {
    const [next] = this.waiting;
    if (next) {
      this.waiting.delete(next);
      next();
    } else this.free++;
  }
}
