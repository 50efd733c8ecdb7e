import { LockTimeoutError, LockUnavailableError } from '../../errors';
import { monotonicNow } from '../../zookeeper/clock';
import type { Connection } from '../../zookeeper/connection';
import { onAbort } from '../abort-listeners';
import type { Call } from '../call';
import type { Grant } from './grant';

/** One caller's wait for one name. */
export interface Wait {
  readonly call: Call;
  readonly name: string;
  readonly timeLeft: number;
  /** The caller runs inside a held lock: `'same'` if that is this very lock, which it can therefore never get. */
  readonly enclosedBy?: 'same' | 'other';
  readonly connection: Connection;
  /** All waiters of the process. */
  readonly everyone: Set<Waiter>;
}

export class Waiter {
  timer?: NodeJS.Timeout;
  stopListening?: () => void;
  stopExtraTime?: () => void;

  constructor(
    readonly wait: Wait,
    readonly room: WaitingRoom,
    readonly resolve: (grant: Grant) => void,
    readonly reject: (error: unknown) => void,
  ) {}
}

/** Callers who wait in memory, first come first served, each until its timeout or its signal. */
export class WaitingRoom {
  private readonly waiters = new Set<Waiter>();
  /** A fresh iterator would walk over the gaps that earlier waiters left, which is quadratic in all. */
  private cursor?: Iterator<Waiter, undefined>;
  /** Out of time, since when. Whether that is a timeout or an outage depends on ZooKeeper's next answer. */
  private overdue?: Map<Waiter, number>;
  /** A caller in this process holds the lock, so a wait that runs out is a timeout for certain. */
  isHeldHere = false;

  /** @param onChange Called when the last waiter has given up, or one has become overdue. */
  constructor(private readonly onChange?: () => void) {}

  get hasOverdue(): boolean {
    return this.overdue !== undefined && this.overdue.size > 0;
  }

  get size(): number {
    return this.waiters.size;
  }

  wait(wait: Wait): Promise<Grant> {
    return new Promise((resolve, reject) => {
      const waiter = new Waiter(wait, this, resolve, reject);
      const { signal } = wait.call;
      this.waiters.add(waiter);
      wait.everyone.add(waiter);
      if (signal) waiter.stopListening = onAbort(signal, () => this.dismiss(waiter, signal.reason));
      if (wait.timeLeft <= 0) this.onTimeUp(waiter);
      else if (wait.timeLeft < Infinity) waiter.timer = setTimeout(() => this.onTimeUp(waiter), wait.timeLeft);
    });
  }

  /** There must be a waiter. */
  admitNext(grant: Grant): void {
    const waiter = (this.cursor ??= this.waiters.values()).next().value!;
    this.remove(waiter);
    waiter.resolve(grant);
    this.isHeldHere = true;
    this.timeOutOverdue(Infinity);
  }

  /** Someone else held the lock at this time or later. That settles it for those who were overdue by then. */
  timeOutOverdue(time: number): void {
    for (const [waiter, since] of this.overdue ?? []) {
      if (since <= time) this.dismiss(waiter, timeoutError(waiter.wait));
    }
  }

  dismiss(waiter: Waiter, error: unknown): void {
    this.remove(waiter);
    waiter.reject(error);
    if (this.waiters.size === 0) this.onChange?.();
  }

  dismissAll(errorFor: (name: string) => Error): void {
    for (const waiter of this.waiters) this.dismiss(waiter, errorFor(waiter.wait.name));
  }

  private onTimeUp(waiter: Waiter): void {
    const { name, connection } = waiter.wait;
    const { session } = connection;
    const giveUp = (): void => {
      const reason = session.isReachable ? 'ZooKeeper is not answering' : `no connection (${session.detail})`;
      this.dismiss(waiter, new LockUnavailableError(name, reason));
    };
    if (!session.isReachable) giveUp();
    else if (this.isHeldHere) this.dismiss(waiter, timeoutError(waiter.wait));
    else {
      (this.overdue ??= new Map()).set(waiter, monotonicNow());
      waiter.stopExtraTime = session.onSilence(giveUp);
      this.onChange?.();
    }
  }

  private remove(waiter: Waiter): void {
    this.waiters.delete(waiter);
    this.overdue?.delete(waiter);
    waiter.wait.everyone.delete(waiter);
    clearTimeout(waiter.timer);
    waiter.stopListening?.();
    waiter.stopExtraTime?.();
    // An idle iterator keeps alive every table that the set has outgrown.
    if (this.waiters.size === 0) this.cursor = undefined;
  }
}

function timeoutError({ name, call, enclosedBy }: Wait): LockTimeoutError {
  const reason =
    enclosedBy === 'same' && !call.reentrant
      ? 'an enclosing call holds it. Pass { reentrant: true } to let this call enter'
      : `gave up after ${call.waitTimeout} ms`;
  return new LockTimeoutError(name, reason);
}
