// A token is a zxid and a count. Tokens rise because each one's zxid lies between the end of the lock's previous node
// and the end of the node under which it is issued. Every rule here serves that.
import { monotonicNow } from '../../zookeeper/clock';
import type { Win } from '../recipes/attempt';
import { BRIEF_HOLD, type OwnedNode } from '../recipes/owned-node';

const COUNT_BITS = 10n;
const TOKENS_PER_NODE = 2 ** Number(COUNT_BITS);

/** The tokens of the callers who hold one node, one after another. */
export class TokenSeries {
  private readonly node: OwnedNode;
  readonly startedAt = monotonicNow();
  private zxid?: number | Promise<number>;
  private issued = 0;

  constructor({ node, stat }: Win) {
    this.node = node;
    // An entry's own czxid would not do: it was created while earlier holders were still being issued tokens. Its
    // folder's pzxid, in a listing in which it holds, is no older than the last of their deletes.
    this.zxid = node.isQueueEntry ? stat?.pzxid : stat?.czxid;
  }

  /** No further caller may get the node, as there is no larger token for it. */
  get isUsedUp(): boolean {
    return this.issued >= TOKENS_PER_NODE;
  }

  /** One token for several names. It ends each series, whose next token could be smaller. */
  static async joint(all: readonly TokenSeries[]): Promise<bigint> {
    // The newest zxid comes after every name's previous holder. It also comes before the end of each of our nodes,
    // unless one was deleted by hand while we waited for another. Nodes that were won together leave no time for that.
    const isNew = all.every(({ issued, zxid }) => issued === 0 && typeof zxid === 'number');
    const starts = all.map(({ startedAt }) => startedAt);
    for (const series of all) series.issued = TOKENS_PER_NODE;
    if (isNew && Math.max(...starts) - Math.min(...starts) < BRIEF_HOLD) {
      return toToken(Math.max(...all.map(({ zxid }) => zxid as number)));
    }
    // Each write is made while all are held, and shows that its node still stood at the earliest of them.
    const stats = await Promise.all(all.map(({ node }) => node.stamp()));
    return toToken(Math.min(...stats.map(({ mzxid }) => mzxid)));
  }

  async next(): Promise<bigint> {
    const { node } = this;
    const count = this.issued++;
    this.zxid ??= node.isQueueEntry ? node.stamp().then(({ mzxid }) => mzxid) : node.stat().then(({ czxid }) => czxid);
    return toToken(await this.zxid, count);
  }
}

/** One holder's token for one name. Re-entrant calls share it, because they are the same holder. */
export class Fence {
  private token?: Promise<bigint>;

  constructor(private readonly series: TokenSeries) {}

  /** The token for this name and the others together. It stays until one of them gets a newer one with other names. */
  tokenWith(others: readonly Fence[]): Promise<bigint> {
    if (this.token && others.every(({ token }) => token === this.token)) return this.token;
    const all = [this, ...others];
    // A series that is used up has had a joint token, which its next one might not exceed.
    const isSimple = others.length === 0 && !this.series.isUsedUp;
    const token = isSimple ? this.series.next() : TokenSeries.joint(all.map(({ series }) => series));
    for (const fence of all) fence.token = token;
    token.catch(() => {
      for (const fence of all) if (fence.token === token) fence.token = undefined;
    });
    return token;
  }
}

const MAX_CALL_SITES = 1000;

/** The places in the code that asked for their token last time. Theirs is read in the round trip that takes the lock. */
export class TokenHabits {
  private readonly askers = new Set<string>();

  /** @param site A decorated method's name, or the work, whose source text stands for its place in the code. */
  asked(site: unknown): boolean {
    return this.askers.size > 0 && this.askers.has(String(site));
  }

  record(site: unknown, hasAsked: boolean): void {
    if (this.askers.size >= MAX_CALL_SITES) this.askers.clear();
    if (hasAsked) this.askers.add(String(site));
    else if (this.askers.size > 0) this.askers.delete(String(site));
  }
}

function toToken(zxid: number, count = 0): bigint {
  // The addon reports a zxid as a double, and the token must fit 63 bits. Both hold for two million leader elections.
  if (!Number.isSafeInteger(zxid)) throw new RangeError(`The zxid ${zxid} is too large for a fencing token`);
  return (BigInt(zxid) << COUNT_BITS) | BigInt(count);
}
