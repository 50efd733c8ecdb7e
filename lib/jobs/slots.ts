import { randomInt } from 'node:crypto';

/**
 * Lets a limited number of tasks go on at a time. Those that wait go in batches, each in random order: all replicas
 * fire their jobs in the same order, and would otherwise race each other for every single lock.
 */
export class Slots {
  private batch: (() => void)[] = [];
  private readonly nextBatch: (() => void)[] = [];

  constructor(private free: number) {}

  /** The task has its slot until it ends, or calls `leave`. */
  async use<T>(task: (leave: () => void) => Promise<T>): Promise<T> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.nextBatch.push(resolve));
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
    if (this.batch.length === 0) this.batch = this.nextBatch.splice(0);
    if (this.batch.length === 0) this.free++;
    else this.batch.splice(randomInt(this.batch.length), 1)[0]!();
  }
}
