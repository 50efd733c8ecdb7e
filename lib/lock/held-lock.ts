import { LockLostError } from '../errors';
import { monotonicNow } from '../zookeeper/clock';
import type { Grant } from './grant';
import type { Lock } from './lock';
import { toToken } from './turn';

export interface LockOwner {
  onLost(lock: HeldLock, reason: string): void;
  onReleased(lock: HeldLock): void;
}

/** The handle that a caller gets: one grant for each of its names. */
export class HeldLock implements Lock {
  /** Why it can no longer be relied on. */
  lost?: string;
  isReleased = false;
  readonly acquiredAt = monotonicNow();
  // Truly private, so that logging or serialising a handle cannot reach the session and its credentials.
  readonly #grants: readonly Grant[];
  readonly #owner: LockOwner;
  #controller?: AbortController;
  #token?: Promise<bigint>;
  #releasing?: Promise<void>;

  constructor(
    readonly name: string,
    grants: readonly Grant[],
    owner: LockOwner,
  ) {
    this.#grants = grants;
    this.#owner = owner;
    for (const grant of grants) {
      grant.onLost = (reason) => this.#lose(reason);
      this.lost ??= grant.turn.node.lost;
    }
  }

  get grants(): readonly Grant[] {
    return this.#grants;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.lost) this.interrupt(this.lost);
    }
    return this.#controller.signal;
  }

  /** Aborts the signal. The lock stays held. */
  interrupt(reason: string): void {
    (this.#controller ??= new AbortController()).abort(new LockLostError(this.name, reason));
  }

  /** If a pause has left it in doubt whether the lock is still held, a promise that resolves once that is known. */
  settleDoubt(): Promise<void> | undefined {
    if (this.lost) return undefined;
    for (const { turn } of this.#grants) {
      const { lease } = turn.node.session;
      if (!lease.isFresh) return lease.confirm().then(() => this.settleDoubt());
    }
    return undefined;
  }

  fencingToken(): Promise<bigint> {
    return this.#whileHeld(() => (this.#token ??= this.#issueToken()));
  }

  async assertHeld(): Promise<void> {
    await this.#whileHeld(() => Promise.all(this.#grants.map(({ turn }) => turn.node.verify())));
  }

  release(): Promise<void> {
    return (this.#releasing ??= this.#release());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  async #release(): Promise<void> {
    this.isReleased = true;
    const doubt = this.settleDoubt();
    if (doubt) await doubt;
    const grants = this.#grants;
    const removal = grants.length === 1 ? grants[0]!.release() : releaseAll(grants);
    if (removal) await removal;
    for (const grant of grants) grant.onLost = undefined;
    this.#owner.onReleased(this);
  }

  /** For several names, the token comes from writes made while all are held, so it is the newest for each of them. */
  async #issueToken(): Promise<bigint> {
    if (this.#grants.length === 1) return this.#grants[0]!.fencingToken();
    const stats = await Promise.all(this.#grants.map(({ turn }) => turn.stamp()));
    return toToken(Math.min(...stats.map(({ mzxid }) => mzxid)));
  }

  async #whileHeld<T>(ask: () => Promise<T>): Promise<T> {
    try {
      if (this.lost || this.isReleased) throw new Error(this.lost ?? 'it was released');
      const answer = await ask();
      await this.settleDoubt();
      if (this.lost) throw new Error(this.lost);
      return answer;
    } catch (error) {
      throw new LockLostError(this.name, (error as Error).message);
    }
  }

  #lose(reason: string): void {
    if (this.lost) return;
    this.lost = reason;
    if (this.#controller) this.interrupt(reason);
    this.#owner.onLost(this, reason);
  }
}

export function releaseAll(grants: readonly Grant[]): Promise<unknown> {
  return Promise.all(grants.map(async (grant) => grant.release()));
}
