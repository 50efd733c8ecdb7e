import { LockLostError } from '../../errors';
import type { Reply, Request } from '../../zookeeper/client';
import { bytesOf } from '../recipes/admission';
import type { Target } from '../recipes/attempt';
import type { OwnedNode } from '../recipes/owned-node';
import { canShare } from '../recipes/queue-rule';
import type { Fence } from './fencing';
import { WaitList } from './wait-list';
import type { Waiter } from './waiter';

/** Takes the lock back from a grant that has ended. Returns a promise if that involves ZooKeeper. */
export interface Grantor {
  takeBack(): Promise<unknown> | undefined;
}

/** One caller's hold on one name. Re-entrant calls are its guests, one at a time, and it ends after the last. */
export class Grant implements Grantor {
  /** `released` lasts while a guest is still running. */
  private phase: 'held' | 'released' | 'ended' = 'held';
  private lossReason?: string;
  private onLost?: (reason: string) => void;
  private guest?: Grant;
  private guests?: WaitList<Grant>;

  constructor(
    private readonly grantor: Grantor,
    private readonly target: Target,
    private readonly node: OwnedNode,
    private readonly fence: Fence,
  ) {}

  /** A pause has left it open whether the session still lives. `confirmLease` finds out. */
  get hasStaleLease(): boolean {
    return !this.node.session.lease.isFresh;
  }

  /** What its node counts against the session's limit. A guest has no node of its own. */
  get bytes(): number {
    return this.grantor instanceof Grant ? 0 : bytesOf(this.node.path);
  }

  get hasGuest(): boolean {
    return this.guest !== undefined;
  }

  isFor(path: string): boolean {
    return this.target.path === path;
  }

  confirmLease(): Promise<void> {
    return this.node.session.lease.confirm();
  }

  /** Returns the reason if it is lost already, and then does not call back. */
  listenForLoss(onLost: (reason: string) => void): string | undefined {
    this.onLost = onLost;
    return this.lossReason ?? this.node.lost;
  }

  tokenWith(others: readonly Grant[]): Promise<bigint> {
    return this.fence.tokenWith(others.map(({ fence }) => fence));
  }

  verify(): Promise<void> {
    return this.node.verify();
  }

  ask(request: Request): Promise<Reply> {
    return this.node.ask(request);
  }

  async stamp(): Promise<{ path: string; czxid: number; mtime: number }> {
    const { czxid, mtime } = await this.node.stamp();
    return { path: this.node.path, czxid, mtime };
  }

  /** Lets a re-entrant call in, at once or after the guests before it. */
  admitGuest(waiter: Waiter<Grant>): void {
    const { mode } = this.target;
    const lost = this.lossReason ?? this.node.lost;
    if (mode !== 'exclusive' && !canShare(mode, waiter.caller.call.mode)) {
      const held = mode === 'shared' ? 'its read side' : 'one of its permits';
      waiter.dismiss(new Error(`The lock cannot be upgraded: the enclosing call holds only ${held}`));
    } else if (lost) waiter.dismiss(new LockLostError(waiter.name, lost));
    else if (!this.guest) waiter.admit(this.newGuest());
    else {
      this.guests ??= new WaitList();
      this.guests.markHeld();
      this.guests.add(waiter);
    }
  }

  release(): Promise<unknown> | undefined {
    if (this.phase === 'ended') return undefined;
    this.phase = this.guest ? 'released' : 'ended';
    return this.guest ? undefined : this.grantor.takeBack();
  }

  takeBack(): Promise<unknown> | undefined {
    this.guest = undefined;
    if (this.guests?.size) this.guests.admitNext(this.newGuest());
    return this.phase === 'released' ? this.release() : undefined;
  }

  /** Tells the holder and its guests. From then on, the grant's release does not wait for any guest. */
  lose(reason: string): void {
    if (this.lossReason) return;
    this.lossReason = reason;
    this.onLost?.(reason);
    this.guests?.dismissAll((name) => new LockLostError(name, reason));
    const { guest } = this;
    guest?.lose(reason);
    void guest?.release();
  }

  /** Loses the node itself, as an outage would. */
  forfeit(reason: string): void {
    this.node.lose(reason);
  }

  private newGuest(): Grant {
    return (this.guest = new Grant(this, this.target, this.node, this.fence));
  }
}

export function releaseAll(grants: readonly Grant[]): Promise<unknown> | undefined {
  return grants.length === 1 ? grants[0]!.release() : Promise.all(grants.map(async (grant) => grant.release()));
}
