import { LockLostError } from '../errors';
import type { Reply, Request } from '../zookeeper/client';
import { monotonicNow } from '../zookeeper/clock';
import type { Grant } from './local/grant';
import type { Lock } from './lock';
import { RELEASED } from './recipes/owned-node';
import { jointToken } from './local/turn';

export interface LockOwner {
  onLost(lock: HeldLock, reason: string): void;
  onReleased(lock: HeldLock): void;
}

/** The handle that a caller gets: one grant for each of its names. */
export class HeldLock implements Lock {
  /** Why it can no longer be relied on. */
  lost?: string;
  isReleased = false;
  #tick?: Date;
  readonly acquiredAt = monotonicNow();
  // Truly private, so that logging or serialising a handle cannot reach the session and its credentials.
  readonly #grants: readonly Grant[];
  readonly #owner: LockOwner;
  #controller?: AbortController;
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

  get tick(): Date | undefined {
    return this.#tick;
  }

  markAsRunOf(tick: Date): void {
    this.#tick = tick;
  }

  /** Writes to the first name's node. Tells which node that is, and ZooKeeper's time at the write. */
  async stamp(): Promise<{ path: string; czxid: number; mtime: number }> {
    const { turn } = this.#grants[0]!;
    const { czxid, mtime } = await turn.stamp();
    return { path: turn.node.facts.path, czxid, mtime };
  }

  /** Sends a request in the lock's session until it is answered. Rejects once the lock is lost or released. */
  ask(request: Request): Promise<Reply> {
    return this.#grants[0]!.turn.node.ask(request);
  }

  /** Aborts the signal. The lock stays held. */
  interrupt(reason: string): void {
    (this.#controller ??= new AbortController()).abort(new LockLostError(this.name, reason));
  }

  /** A pause has left it open whether the lock is still held. `settleDoubt` finds out. */
  get isInDoubt(): boolean {
    return !this.lost && this.#grants.some(hasStaleLease);
  }

  async settleDoubt(): Promise<void> {
    await this.#grants.find(hasStaleLease)?.turn.node.session.lease.confirm();
  }

  isOwnedBy(owner: LockOwner): boolean {
    return this.#owner === owner;
  }

  fencingToken(): Promise<bigint> {
    const token = this.#whileHeld(() => this.#token());
    // A handler may ask early and return without the answer. That must not end the process as an unhandled rejection.
    token.catch(() => {});
    return token;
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
    // A subscriber may call release() again before the first call has returned.
    if (this.isReleased) return;
    this.isReleased = true;
    const grants = this.#grants;
    while (this.isInDoubt) await this.settleDoubt();
    const removal = grants.length === 1 ? grants[0]!.release() : releaseAll(grants);
    if (removal) await removal;
    for (const grant of grants) grant.onLost = undefined;
    this.#owner.onReleased(this);
  }

  #token(): Promise<bigint> {
    const hosts = this.#grants.map(({ host }) => host);
    const known = hosts[0]!.token;
    if (known && hosts.every(({ token }) => token === known)) return known;
    const token = hosts.length === 1 ? hosts[0]!.turn.nextToken() : jointToken(hosts.map(({ turn }) => turn));
    for (const host of hosts) host.token = token;
    token.catch(() => {
      for (const host of hosts) if (host.token === token) host.token = undefined;
    });
    return token;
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
    if (this.lost || this.isReleased) throw new Error(this.lost ?? RELEASED);
  }

  #lose(reason: string): void {
    if (this.lost) return;
    this.lost = reason;
    if (this.#controller) this.interrupt(reason);
    this.#owner.onLost(this, reason);
  }
}

function hasStaleLease({ turn }: Grant): boolean {
  return !turn.node.session.lease.isFresh;
}

export function releaseAll(grants: readonly Grant[]): Promise<unknown> {
  return Promise.all(grants.map(async (grant) => grant.release()));
}
