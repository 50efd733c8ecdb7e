/** A lock that is held. */
export interface Lock extends AsyncDisposable {
  /** The name that was locked. Several names are sorted and joined with `", "`. */
  readonly name: string;
  /** In a scheduled run, the tick's due time. It is the same on every replica, so it suits an idempotency key. */
  readonly tick?: Date;
  /** Aborts, with a `LockLostError` as its reason, when the lock can no longer be relied on. */
  readonly signal: AbortSignal;
  /**
   * A number that is larger than that of every earlier exclusive holder of the name, and fits a signed 64-bit column.
   * Have your store refuse writes with a smaller one, and a holder that was frozen can do no harm.
   */
  fencingToken(): Promise<bigint>;
  /** Checks with a quorum of servers that the lock is still held, and rejects with `LockLostError` if it is not. */
  assertHeld(): Promise<void>;
  /** Gives the lock up. It never rejects, and may be called more than once. */
  release(): Promise<void>;
}
