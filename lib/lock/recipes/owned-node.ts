import {
  ANY_VERSION,
  Code,
  expectOk,
  HEARTBEAT,
  isInconclusive,
  type Reply,
  type Request,
  type Stat,
  ZnodeError,
} from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import type { Leaseholder } from '../../zookeeper/lease';
import type { Session } from '../../zookeeper/session';
import { revocationPath } from '../format/layout';
import type { Allowance } from './admission';
import { pauseAfterRefusal, recoverFrom } from './pauses';

/** A hold shorter than this is over before a person could delete its node, and is spared the requests that check. */
export const BRIEF_HOLD = 100;
export const RELEASED = 'it was released';
const DELETED = 'its node was deleted by someone else';

export interface NodeFacts {
  session: Session;
  root: string;
  path: string;
  data: string;
  /** A queue entry's path is never used again; a plain node's may be a successor's next. */
  isQueueEntry: boolean;
  /** When the create was sent, on the monotonic clock. */
  createdAt: number;
  allowance: Allowance;
  /** Called just before the delete is sent. */
  beforeRemoval?: (() => void) | undefined;
}

/** An ephemeral node that this session created. It notices its own loss, and removes itself and nothing else. */
export class OwnedNode implements Leaseholder {
  readonly session: Session;
  readonly path: string;
  readonly isQueueEntry: boolean;
  /** Resolves once the node is certain to be gone, which can take as long as an outage. */
  readonly gone: Promise<void>;
  private phase: 'standing' | 'removing' = 'standing';
  private lossReason?: string;
  private markGone!: () => void;
  private firstDelete?: Promise<Code>;
  private onLost?: (reason: string) => void;
  private watchTimer?: NodeJS.Timeout;
  private watcher?: () => void;
  private questions?: Set<(error: Error) => void>;

  constructor(private readonly facts: NodeFacts) {
    this.session = facts.session;
    this.path = facts.path;
    this.isQueueEntry = facts.isQueueEntry;
    this.gone = new Promise((resolve) => (this.markGone = resolve));
  }

  /** Why it can no longer be relied on. */
  get lost(): string | undefined {
    return this.lossReason;
  }

  /** Starts to look out for loss. */
  guard(onLost: (reason: string) => void): void {
    this.onLost = onLost;
    this.session.lease.holders.add(this);
    this.watchTimer = setTimeout(() => void this.watch(), BRIEF_HOLD);
  }

  lose(reason: string): void {
    if (this.lossReason) return;
    this.lossReason = reason;
    this.onLost?.(reason);
    this.dropQuestions();
  }

  /** Like `Session.persist`, but gives up when the node is lost or its removal begins. */
  ask(request: Request): Promise<Reply> {
    if (this.lost || this.phase !== 'standing') return Promise.reject(new Error(this.lost ?? RELEASED));
    const questions = (this.questions ??= new Set());
    return new Promise((resolve, reject) => {
      questions.add(reject);
      void this.persist(request).then((reply) => {
        questions.delete(reject);
        resolve(reply);
      });
    });
  }

  async stat(): Promise<Stat> {
    return this.expectOurs(await this.ask(['get', this.path, false]));
  }

  /** Rewrites the node, which yields a zxid and a time from this very moment. */
  async stamp(): Promise<Stat> {
    return this.expectOurs(await this.ask(['set', this.path, this.facts.data, ANY_VERSION]));
  }

  /** Checks with a quorum that the node is still ours. */
  async verify(): Promise<void> {
    await Promise.all([this.ask(HEARTBEAT), this.stat()]);
  }

  /** Begins the removal, unless it has begun. Returns `gone`. */
  remove(): Promise<void> {
    if (this.phase === 'removing') return this.gone;
    this.phase = 'removing';
    clearTimeout(this.watchTimer);
    if (this.watcher) this.session.unwatch(this.path, this.watcher);
    this.session.lease.holders.delete(this);
    this.dropQuestions();
    this.facts.beforeRemoval?.();
    this.facts.allowance.beginRequest();
    this.firstDelete = this.deleteIfOurs(true);
    void this.keepDeleting(this.firstDelete);
    return this.gone;
  }

  /** Removes the node, but waits only for the first try, and only while ZooKeeper answers. */
  removeWhileAnswering(): Promise<unknown> | undefined {
    void this.remove();
    return this.session.isReachable ? this.session.whileAnswering(this.firstDelete!) : undefined;
  }

  /** Once the removal has begun, a repeat could write to a successor's node, or leave a watch on it. */
  private persist(request: Request): Promise<Reply> {
    return this.session.persist(request, () => this.phase === 'standing');
  }

  private dropQuestions(): void {
    for (const reject of this.questions ?? []) reject(new Error(this.lost ?? RELEASED));
  }

  private async keepDeleting(firstDelete: Promise<Code>): Promise<void> {
    let hasWarned = false;
    for (let code = await firstDelete; !this.isGone(code); code = await this.deleteIfOurs(false)) {
      if (isInconclusive(code)) {
        await recoverFrom(code, this.session);
        continue;
      }
      // A delete that keeps being refused must not count against the requests of locks that work.
      this.facts.allowance.endRequest();
      if (!hasWarned) this.session.warn(`A lock could not be released. ${new ZnodeError(code, this.path).message}`);
      hasWarned = true;
      await pauseAfterRefusal();
    }
    this.facts.allowance.end();
    this.markGone();
  }

  private isGone(code: Code): boolean {
    return code === Code.Ok || code === Code.NoNode || this.session.ended;
  }

  /** The delete is never repeated blindly: had it gone through, the path could be a successor's by now. */
  private async deleteIfOurs(isFirstTry: boolean): Promise<Code> {
    const { session, path } = this;
    const isBrief = isFirstTry && !this.lost && monotonicNow() - this.facts.createdAt < BRIEF_HOLD;
    let reply = this.isQueueEntry || isBrief ? undefined : await session.send(['get', path, false]);
    if (!reply || reply.stat?.owner === 'us') reply = await session.send(['delete', path]);
    if (reply.code === Code.Throttled) {
      await recoverFrom(reply.code, session);
      return this.deleteIfOurs(isFirstTry);
    }
    if (isFirstTry && isMissing(reply)) this.lose(DELETED);
    return reply.code;
  }

  private async watch(): Promise<void> {
    const { root, path, data } = this.facts;
    this.session.watch(path, (this.watcher ??= () => void this.watch()));
    const reply = await this.persist(['get', path, true]);
    if (this.phase !== 'standing') return;
    if (isMissing(reply)) return this.lose(DELETED);
    if (!reply.stat || reply.stat.version === 0) return;
    // Anyone can write to the node, so a write only tells us to look where the root's ACL applies.
    const revocation = await this.persist(['get', revocationPath(root, reply.stat.czxid), false]);
    if (this.phase !== 'standing') return;
    if (revocation.code === Code.Ok) this.lose('it was revoked');
    else if (reply.data !== data) void this.session.send(['set', path, data, reply.stat.version]);
  }

  private expectOurs(reply: Reply): Stat {
    // After the removal has begun, the reply may be about a later node at the same path.
    if (this.phase !== 'standing') throw new Error(RELEASED);
    if (isMissing(reply)) this.lose(DELETED);
    if (this.lost) throw new Error(this.lost);
    return expectOk(reply, this.path).stat!;
  }
}

function isMissing({ code, stat }: Reply): boolean {
  return code === Code.NoNode || (stat !== undefined && stat.owner !== 'us');
}
