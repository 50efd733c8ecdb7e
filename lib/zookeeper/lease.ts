import { setImmediate as nextTurn } from 'node:timers/promises';
import { leaseNow } from './clock';

const BLOCKED_FOR = 50;
const CATCH_UP_TIME = 100;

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
  private reason = 'not connected yet';
  private timer?: NodeJS.Timeout;
  private confirming?: Promise<void>;

  constructor(private readonly onChange: (reason?: string) => void) {}

  /** `false` does not yet mean lost: after a blocked event loop, newer word may be waiting to be read. */
  get isFresh(): boolean {
    return leaseNow() < this.until;
  }

  extend(until: number): void {
    const isShorter = until < this.until;
    this.until = until;
    // The timer would be late if another server has granted a shorter session timeout, or the machine was suspended.
    if (!this.lapsed && (isShorter || !this.isFresh)) this.schedule();
    if (!this.lapsed || !this.isFresh) return;
    this.lapsed = false;
    this.schedule();
    this.onChange();
  }

  /** Reads what has arrived, then ends the lease if it had run out even so. */
  confirm(): Promise<void> {
    return (this.confirming ??= this.check());
  }

  lapse(reason: string): void {
    clearTimeout(this.timer);
    this.until = 0;
    this.lapsed = true;
    this.reason = reason;
    this.onChange(reason);
    for (const holder of this.holders) holder.lose(reason);
  }

  private async check(): Promise<void> {
    const askedAt = leaseNow();
    // If we were blocked, the child may have more to say than the pipe could hold, and needs a moment to write it.
    const wasBlocked = !this.lapsed && askedAt - this.until > BLOCKED_FOR;
    const giveUpAt = wasBlocked ? askedAt + CATCH_UP_TIME : 0;
    do {
      // Two turns, so that a whole poll for I/O lies in between, whichever phase of the loop this is.
      await nextTurn();
      await nextTurn();
    } while (!this.lapsed && this.until <= askedAt && leaseNow() < giveUpAt);
    this.confirming = undefined;
    if (this.until > askedAt) this.schedule();
    else this.lapse(this.lapsed ? this.reason : 'ZooKeeper did not confirm the session in time');
  }

  private schedule(): void {
    clearTimeout(this.timer);
    if (this.until < Infinity) this.timer = setTimeout(() => void this.confirm(), this.until - leaseNow());
  }
}
