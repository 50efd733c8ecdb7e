import { LockTimeoutError } from '../../errors';
import { monotonicNow } from '../../zookeeper/clock';
import type { Connection } from '../../zookeeper/connection';
import { onAbort } from '../abort-listeners';
import type { Call } from '../call';

/** A call that is waiting for its names. */
export interface Caller {
  readonly call: Call;
  /** On the monotonic clock. */
  readonly deadline: number;
  readonly wantsToken: boolean;
  readonly connection: Connection;
  /** All waiters of the process. */
  readonly everyone: Set<AnyWaiter>;
  /** Whether it runs inside a held lock: that of this name, or with no name, any. */
  isEnclosed(name?: string): boolean;
}

export type AnyWaiter = Pick<Waiter<unknown>, 'caller' | 'name' | 'dismiss'>;

/** What a waiter is dismissed with when its own call no longer wants the name. */
export const UNWANTED = Symbol('unwanted');

/** The list that a waiter is in. */
export interface WaiterListener<Prize> {
  onTimeUp(waiter: Waiter<Prize>): void;
  onLeft(waiter: Waiter<Prize>, wasAdmitted: boolean): void;
}

/** One caller's wait for one name, until it is admitted, its time is up, or its signal aborts. */
export class Waiter<Prize> {
  readonly outcome: Promise<Prize>;
  private resolve!: (prize: Prize) => void;
  private reject!: (error: unknown) => void;
  private list?: WaiterListener<Prize>;
  private timer?: NodeJS.Timeout;
  private stopListening?: () => void;

  /**
   * @param rank See `Applicant`.
   * @param onBlocked Called if the lock turns out not to be free. The wait goes on.
   */
  constructor(
    readonly caller: Caller,
    readonly name: string,
    readonly rank: number,
    readonly onBlocked?: () => void,
  ) {
    this.outcome = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  begin(list: WaiterListener<Prize>): void {
    const { call, deadline, everyone } = this.caller;
    const { signal } = call;
    const timeLeft = Math.ceil(deadline - monotonicNow());
    this.list = list;
    everyone.add(this);
    if (signal) this.stopListening = onAbort(signal, () => this.dismiss(signal.reason));
    if (timeLeft <= 0) list.onTimeUp(this);
    else if (timeLeft < Infinity) this.timer = setTimeout(() => list.onTimeUp(this), timeLeft);
  }

  admit(prize: Prize): void {
    this.leave(true);
    this.resolve(prize);
  }

  dismiss(error: unknown): void {
    this.reject(error);
    this.leave(false);
  }

  timeOut(): void {
    const { caller, name } = this;
    const reason =
      !caller.call.reentrant && caller.isEnclosed(name)
        ? 'an enclosing call holds it. Pass { reentrant: true } to let this call enter'
        : `gave up after ${caller.call.waitTimeout} ms`;
    this.dismiss(new LockTimeoutError(name, reason));
  }

  private leave(wasAdmitted: boolean): void {
    const { list } = this;
    this.list = undefined;
    this.caller.everyone.delete(this);
    clearTimeout(this.timer);
    this.stopListening?.();
    list?.onLeft(this, wasAdmitted);
  }
}
