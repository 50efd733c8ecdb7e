import { monotonicNow } from './clock';

/** Something that may be relied on only while the session is sure to live. */
export interface Leaseholder {
  lose(reason: string): void;
}

/** The time for which the session is sure to live. When it runs out, the holders are told. */
export class Lease {
  readonly holders = new Set<Leaseholder>();
  /** The last check found it run out, and it has not been extended since. */
  lapsed = true;
  private until = 0;
  private timer?: NodeJS.Timeout;
  private confirming?: Promise<void>;

  constructor(private readonly onChange: (reason?: string) => void) {}

  /** `false` does not yet mean lost: after a blocked event loop, newer word may be waiting to be read. */
  get isFresh(): boolean {
    return monotonicNow() < this.until;
  }

  extend(until: number): void {
    this.until = until;
    if (!this.lapsed || !this.isFresh) return;
    this.lapsed = false;
    this.schedule();
    this.onChange();
  }

  /** Reads what has arrived, then ends the lease if it had run out even so. */
  confirm(): Promise<void> {
    return (this.confirming ??= new Promise((resolve) => {
      const askedAt = monotonicNow();
      // Two turns, so that a whole poll for I/O lies in between, whichever phase of the loop this is.
      setImmediate(() =>
        setImmediate(() => {
          this.confirming = undefined;
          if (this.until <= askedAt) this.lapse('ZooKeeper did not confirm the session in time');
          else this.schedule();
          resolve();
        }),
      );
    }));
  }

  lapse(reason: string): void {
    clearTimeout(this.timer);
    [this.until, this.lapsed] = [0, true];
    this.onChange(reason);
    for (const holder of this.holders) holder.lose(reason);
  }

  private schedule(): void {
    clearTimeout(this.timer);
    if (this.until < Infinity) this.timer = setTimeout(() => void this.confirm(), this.until - monotonicNow());
  }
}
