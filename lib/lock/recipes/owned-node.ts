import { setTimeout as delay } from 'node:timers/promises';
import {
  ANY_VERSION,
  Code,
  expectOk,
  HEARTBEAT,
  type Reply,
  type Request,
  type Stat,
  ZnodeError,
} from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import type { Leaseholder } from '../../zookeeper/lease';
import type { Session } from '../../zookeeper/session';
import { revocationPath } from '../format/layout';

/** A hold shorter than this is over before a person could delete its node, and is spared the requests that check. */
const LONG_HOLD = 100;
const REFUSED_DELETE_RETRY = 1000;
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
}

/** An ephemeral node that this session created. It notices its own loss, and removes itself and nothing else. */
export class OwnedNode implements Leaseholder {
  readonly session: Session;
  /** Why it can no longer be relied on. */
  lost?: string;
  /** Called once the node is certain to be gone. */
  onGone?: () => void;
  private onLost?: (reason: string) => void;
  private watchTimer?: NodeJS.Timeout;
  private watcher?: () => void;
  private questions?: Set<(error: Error) => void>;
  private removal?: { attempt: Promise<Code>; gone: Promise<void> };

  constructor(readonly facts: NodeFacts) {
    this.session = facts.session;
  }

  get isRemoving(): boolean {
    return this.removal !== undefined;
  }

  /** Starts to look out for loss. */
  guard(onLost: (reason: string) => void): void {
    this.onLost = onLost;
    this.session.lease.holders.add(this);
    this.watchTimer = setTimeout(() => void this.watch(), LONG_HOLD);
  }

  lose(reason: string): void {
    if (this.lost) return;
    this.lost = reason;
    this.onLost?.(reason);
    this.dropQuestions();
  }

  /** Like `Session.persist`, but gives up when the node is lost or its removal begins. */
  ask(request: Request): Promise<Reply> {
    if (this.lost) return Promise.reject(new Error(this.lost));
    const questions = (this.questions ??= new Set());
    return new Promise((resolve, reject) => {
      questions.add(reject);
      void this.session.persist(request).then((reply) => {
        questions.delete(reject);
        resolve(reply);
      });
    });
  }

  async stat(): Promise<Stat> {
    return this.expectOurs(await this.ask(['get', this.facts.path, false]));
  }

  /** Rewrites the node, which yields a zxid and a time from this very moment. */
  async stamp(): Promise<Stat> {
    return this.expectOurs(await this.ask(['set', this.facts.path, this.facts.data, ANY_VERSION]));
  }

  /** Checks with a quorum that the node is still ours. */
  async verify(): Promise<void> {
    await Promise.all([this.ask(HEARTBEAT), this.stat()]);
  }

  /** Removes the node. Resolves once it is certain to be gone, which can take as long as an outage. */
  remove(): Promise<void> {
    if (!this.removal) {
      clearTimeout(this.watchTimer);
      if (this.watcher) this.session.unwatch(this.facts.path, this.watcher);
      this.session.lease.holders.delete(this);
      this.dropQuestions();
      const attempt = this.deleteIfOurs(true);
      this.removal = { attempt, gone: this.keepDeleting(attempt) };
    }
    return this.removal.gone;
  }

  /** Removes the node, but waits only for the first attempt, and only while ZooKeeper answers. */
  removeBriefly(): Promise<unknown> | undefined {
    void this.remove();
    return this.session.isReachable ? this.session.whileAnswering(this.removal!.attempt) : undefined;
  }

  private dropQuestions(): void {
    for (const reject of this.questions ?? []) reject(new Error(this.lost ?? RELEASED));
  }

  private async keepDeleting(firstAttempt: Promise<Code>): Promise<void> {
    let hasWarned = false;
    for (let code = await firstAttempt; !this.isGone(code); code = await this.deleteIfOurs(false)) {
      if (code === Code.ConnectionLoss) {
        await this.session.persist(HEARTBEAT);
        continue;
      }
      if (!hasWarned)
        this.session.warn(`A lock could not be released. ${new ZnodeError(code, this.facts.path).message}`);
      hasWarned = true;
      await delay(REFUSED_DELETE_RETRY, undefined, { ref: false });
    }
    this.onGone?.();
  }

  private isGone(code: Code): boolean {
    return code === Code.Ok || code === Code.NoNode || this.session.ended;
  }

  private async deleteIfOurs(isFirstAttempt: boolean): Promise<Code> {
    const { path, isQueueEntry, createdAt } = this.facts;
    const isCertain = isQueueEntry || (isFirstAttempt && !this.lost && monotonicNow() - createdAt < LONG_HOLD);
    let reply = isCertain ? undefined : await this.session.send(['get', path, false]);
    if (!reply || reply.stat?.owner === 'us') reply = await this.session.send(['delete', path]);
    if (isFirstAttempt && isMissing(reply)) this.lose(DELETED);
    return reply.code;
  }

  private async watch(): Promise<void> {
    const { root, path, data } = this.facts;
    this.session.watch(path, (this.watcher ??= () => void this.watch()));
    const reply = await this.session.persist(['get', path, true]);
    if (this.removal) return;
    if (isMissing(reply)) return this.lose(DELETED);
    if (!reply.stat || reply.stat.version === 0) return;
    // Anyone can write to the node, so a write only tells us to look where the root's ACL applies.
    const revocation = await this.session.persist(['get', revocationPath(root, reply.stat.czxid), false]);
    if (this.removal) return;
    if (revocation.code === Code.Ok) this.lose('it was revoked');
    else if (reply.data !== data) void this.session.send(['set', path, data, reply.stat.version]);
  }

  private expectOurs(reply: Reply): Stat {
    // After the removal has begun, the reply may be about a later node at the same path.
    if (this.removal) throw new Error(RELEASED);
    if (isMissing(reply)) this.lose(DELETED);
    if (this.lost) throw new Error(this.lost);
    return expectOk(reply, this.facts.path).stat!;
  }
}

function isMissing({ code, stat }: Reply): boolean {
  return code === Code.NoNode || (stat !== undefined && stat.owner !== 'us');
}
