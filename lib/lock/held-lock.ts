import { AsyncResource } from 'node:async_hooks';
import { LockLostError } from '../errors';
import type { Reply, Request } from '../zookeeper/client';
import { monotonicNow } from '../zookeeper/clock';
import { type Call, nameOf } from './call';
import { type Grant, releaseAll } from './local/grant';
import type { Lock } from './lock';
import { RELEASED } from './recipes/owned-node';

export interface LockOwner {
  onLost(lock: HeldLock, reason: string): void;
  onReleased(lock: HeldLock): void;
}

/** The handle that a caller gets: one grant for each of its names. */
export class HeldLock implements Lock {
  readonly name: string;
  readonly acquiredAt = monotonicNow();
  // Truly private, so that logging or serialising a handle cannot reach the session and its credentials.
  readonly #grants: readonly Grant[];
  readonly #owner: LockOwner;
  #phase: 'held' | 'released' = 'held';
  #lost?: string;
  #tick?: Date;
  #isLeading = false;
  #hasToken = false;
  #context?: AsyncResource;
  #controller?: AbortController;
  #holdTimer?: NodeJS.Timeout;
  #releasing?: Promise<void>;

  constructor(call: Call, grants: readonly Grant[], owner: LockOwner) {
    this.name = nameOf(call);
    this.#grants = grants;
    this.#owner = owner;
    const onLost = (reason: string): void => this.#lose(reason);
    for (const grant of grants) {
      const lost = grant.listenForLoss(onLost);
      this.#lost ??= lost;
    }
  }

  /** Why it can no longer be relied on. */
  get lost(): string | undefined {
    return this.#lost;
  }

  get isReleased(): boolean {
    return this.#phase === 'released';
  }

  /** A pause has left it open whether the lock is still held. `settleDoubt` finds out. */
  get isInDoubt(): boolean {
    return !this.#lost && this.#grants.some(hasStaleLease);
  }

  get wasAskedForToken(): boolean {
    return this.#hasToken;
  }

  /** What its nodes count against the session's limit. */
  get bytes(): number {
    return this.#grants.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  get tick(): Date | undefined {
    return this.#tick;
  }

  get isLeading(): boolean {
    return this.#isLeading;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.#lost) this.interrupt(this.#lost);
    }
    return this.#controller.signal;
  }

  fencingToken(): Promise<bigint> {
    this.#hasToken = true;
    const token = this.#whileHeld(() => this.#grants[0]!.tokenWith(this.#grants.slice(1)));
    // A handler may ask early and return without the answer. That must not end the process as an unhandled rejection.
    token.catch(() => {});
    return token;
  }

  async assertHeld(): Promise<void> {
    await this.#whileHeld(() => Promise.all(this.#grants.map((grant) => grant.verify())));
  }

  release(): Promise<void> {
    return (this.#releasing ??= this.#release());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  /** From now on, news of a loss is given in the current async context, not in that of whoever noticed it. */
  adoptContext(): void {
    this.#context = new AsyncResource('Lock');
  }

  /** Runs in the holder's async context. */
  inContext(work: () => void): void {
    if (this.#context) this.#context.runInAsyncScope(work);
    else work();
  }

  /** After this long, calls back, and then takes the lock away whether or not its handler has ended. */
  limitTo(holdTimeout: number, onTimeUp?: (error: LockLostError) => void): void {
    if (holdTimeout === Infinity) return;
    this.#holdTimer = setTimeout(() => {
      const reason = this.#lost ?? `it was held for longer than its holdTimeout of ${holdTimeout} ms`;
      onTimeUp?.(new LockLostError(this.name, reason));
      for (const grant of this.#grants) grant.lose(reason);
      void this.release();
    }, holdTimeout);
    // Or a lock that was never released would keep the process alive after its application has closed.
    this.#holdTimer.unref();
  }

  /** Aborts the signal. The lock stays held. */
  interrupt(reason: string): void {
    const controller = (this.#controller ??= new AbortController());
    this.inContext(() => controller.abort(new LockLostError(this.name, reason)));
  }

  async settleDoubt(): Promise<void> {
    await this.#grants.find(hasStaleLease)?.confirmLease();
  }

  /** With two applications in a process, the same path may be another ZooKeeper's. Hence the owner. */
  grantFor(path: string, owner: LockOwner): Grant | undefined {
    return owner === this.#owner ? this.#grants.find((grant) => grant.isFor(path)) : undefined;
  }

  markAsRunOf(tick: Date): void {
    this.#tick = tick;
  }

  markAsLeading(): void {
    this.#isLeading = true;
  }

  /** Writes to the first name's node. Tells which node that is, and ZooKeeper's time at the write. */
  async stamp(): Promise<{ path: string; czxid: number; mtime: number }> {
    this.#expectHeld();
    return this.#grants[0]!.stamp();
  }

  /** Sends a request in the lock's session until it is answered. Rejects once the lock is lost or released. */
  async ask(request: Request): Promise<Reply> {
    this.#expectHeld();
    return this.#grants[0]!.ask(request);
  }

  async #release(): Promise<void> {
    // A subscriber may call release() again before the first call has returned.
    if (this.isReleased) return;
    this.#phase = 'released';
    clearTimeout(this.#holdTimer);
    while (this.isInDoubt) await this.settleDoubt();
    const removal = releaseAll(this.#grants);
    if (removal) await removal;
    for (const grant of this.#grants) grant.listenForLoss(ignore);
    this.#owner.onReleased(this);
  }

  async #whileHeld<T>(ask: () => Promise<T>): Promise<T> {
    try {
      this.#expectHeld();
      const answer = await ask();
      // A released lock is told of no loss, so its doubt would never end.
      while (!this.isReleased && this.isInDoubt) await this.settleDoubt();
      this.#expectHeld();
      return answer;
    } catch (error) {
      throw new LockLostError(this.name, (error as Error).message);
    }
  }

  #expectHeld(): void {
    if (this.#lost || this.isReleased) throw new Error(this.#lost ?? RELEASED);
  }

  #lose(reason: string): void {
    if (this.#lost) return;
    this.#lost = reason;
    if (this.#controller) this.interrupt(reason);
    this.inContext(() => this.#owner.onLost(this, reason));
  }
}

function hasStaleLease(grant: Grant): boolean {
  return grant.hasStaleLease;
}

function ignore(): void {}
