import type { Stat } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import { Grant, type Grantor } from './grant';
import type { OwnedNode } from '../recipes/owned-node';
import type { Mode } from '../recipes/queue-rule';
import type { WaitingRoom } from './waiting-room';

/**
 * How long a process may pass a lock among its own callers before it lets other processes have it. A change of process
 * leaves the lock idle for about 2 ms, which this keeps to a few percent of the time.
 */
const TURN_LENGTH = 60;
/** Spread over this many grants, that change costs next to nothing, so a longer turn would only make others wait. */
const GRANTS_PER_TURN = 4096;
const TOKEN_BITS = 10n;
const TOKENS_PER_TURN = 2 ** Number(TOKEN_BITS);

/** The life of one node: it is granted to one local caller after another, then removed. */
export class Turn implements Grantor {
  /** Resolves when the node is certain to be gone. */
  readonly over: Promise<void>;
  /** It ended while local callers were still waiting. */
  wasCutShort = false;
  private end!: (removal: Promise<void>) => void;
  private grant?: Grant;
  private endsAt = monotonicNow() + TURN_LENGTH;
  private grants = 0;
  private tokensIssued = 0;
  private tokenBase?: Promise<Stat>;

  constructor(
    readonly node: OwnedNode,
    /** The lock's path, which for a queue entry is its folder. */
    readonly path: string,
    readonly mode: Mode,
    private readonly room: WaitingRoom,
  ) {
    this.over = new Promise((resolve) => (this.end = resolve));
    node.guard((reason) => {
      // The holder is told first. Local callers do not wait for it to finish, any more than other processes do.
      this.grant?.lose(reason);
      this.finish();
    });
    this.admitNext();
  }

  takeBack(): Promise<unknown> | undefined {
    const { node, room } = this;
    const isUsedUp = ++this.grants >= GRANTS_PER_TURN || this.tokensIssued >= TOKENS_PER_TURN;
    if (isUsedUp || node.lost || room.size === 0 || monotonicNow() >= this.endsAt) {
      this.finish();
      return node.removeBriefly();
    }
    this.admitNext();
    return undefined;
  }

  /**
   * A zxid from after the last turn, and a count within this one. A plain node's `czxid` is such a zxid. A queue
   * entry's is not: it was created while earlier holders were still being issued tokens.
   */
  async nextToken(): Promise<bigint> {
    const index = this.tokensIssued++;
    const { isQueueEntry } = this.node.facts;
    const stat = await (this.tokenBase ??= isQueueEntry ? this.node.stamp() : this.node.stat());
    return toToken(isQueueEntry ? stat.mzxid : stat.czxid, index);
  }

  /** Writes to the node, and rules out another hand-over, whose token would be older than this write. */
  stamp(): Promise<Stat> {
    this.endsAt = 0;
    return this.node.stamp();
  }

  private admitNext(): void {
    this.room.admitNext((this.grant = new Grant(this, this)));
  }

  private finish(): void {
    if (this.node.isRemoving) return;
    this.wasCutShort = this.room.size > 0;
    this.room.isHeldHere = false;
    this.end(this.node.remove());
  }
}

/** For several names: from writes made while all are held, so it is the newest for each of them. */
export async function jointToken(turns: Turn[]): Promise<bigint> {
  const stats = await Promise.all(turns.map((turn) => turn.stamp()));
  return toToken(Math.min(...stats.map(({ mzxid }) => mzxid)));
}

function toToken(zxid: number, index = 0): bigint {
  // The addon reports a zxid as a double, and the token must fit 63 bits. Both hold for two million leader elections.
  if (!Number.isSafeInteger(zxid)) throw new RangeError(`The zxid ${zxid} is too large for a fencing token`);
  return (BigInt(zxid) << TOKEN_BITS) | BigInt(index);
}
