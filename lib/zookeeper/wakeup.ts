/** Lets one loop sleep until something may have changed. A ring that comes before the sleep is not lost. */
export class Wakeup {
  private rung = false;
  private wake?: () => void;

  readonly ring = (): void => {
    this.rung = true;
    this.wake?.();
  };

  /** Forgets earlier rings. Call it before looking at the state that they were about. */
  reset(): void {
    this.rung = false;
  }

  async sleep(atMost = Infinity): Promise<void> {
    if (!this.rung) {
      const timer = atMost < Infinity ? setTimeout(this.ring, atMost) : undefined;
      await new Promise<void>((resolve) => (this.wake = resolve));
      clearTimeout(timer);
    }
    this.rung = false;
  }
}
