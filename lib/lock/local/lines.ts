import { LockTimeoutError } from '../../errors';
import type { Connection } from '../../zookeeper/connection';
import type { Session } from '../../zookeeper/session';
import type { Contender } from '../recipes/contender';
import type { Grant } from './grant';
import { prepareRoot } from '../recipes/root';
import { Line, type LineOwner } from './line';
import { OrderedQueue } from '../recipes/ordered-queue';
import type { OwnedNode } from '../recipes/owned-node';
import type { Wait } from './waiting-room';

interface SessionState {
  readonly queues: Map<string, OrderedQueue>;
  readonly recentFolders: Set<string>;
  /** `true` once the root is prepared. */
  readonly roots: Map<string, Promise<void> | true>;
}

/** Sends each caller to the line and the queue of its lock. They exist only while they are in use. */
export class Lines implements LineOwner {
  private readonly plainLines = new Map<string, Line>();
  private readonly sessions = new WeakMap<Session, SessionState>();

  constructor(readonly connection: Connection) {}

  join(path: string, wait: Wait): Promise<Grant> {
    if (wait.call.isOrdered) return this.joinAlone(path, wait);
    const existing = this.plainLines.get(path);
    if (existing) return existing.join(wait);
    const line = new Line(this, path, wait.call);
    this.plainLines.set(path, line);
    return line.join(wait);
  }

  onLineIdle(path: string, line: Line): void {
    if (this.plainLines.get(path) === line) this.plainLines.delete(path);
  }

  enterQueue(contender: Contender): Promise<OwnedNode | undefined> {
    const { session, root, path } = contender;
    const { queues, recentFolders } = this.stateOf(session);
    let queue = queues.get(path);
    if (!queue) {
      const onIdle = (): void => {
        if (queues.get(path) === queue) queues.delete(path);
      };
      queue = new OrderedQueue(session, root, path, { recentFolders, onIdle });
      queues.set(path, queue);
    }
    return queue.enter(contender);
  }

  /** With `auth`, a root gets its ACL before its first use. Without, a missing root shows at the first create. */
  prepare(session: Session, root: string): Promise<void> | undefined {
    if (!session.hasAuth) return undefined;
    const { roots } = this.stateOf(session);
    const known = roots.get(root);
    if (known) return known === true ? undefined : known;
    const preparing = prepareRoot(session, root);
    roots.set(root, preparing);
    preparing.then(
      () => roots.set(root, true),
      () => roots.delete(root),
    );
    return preparing;
  }

  private async joinAlone(path: string, wait: Wait): Promise<Grant> {
    const line = new Line(this, path, wait.call);
    try {
      return await line.join(wait);
    } catch (error) {
      // Until the entry is gone, it could make the next tryAcquire fail.
      if (error instanceof LockTimeoutError) await this.connection.session.whileAnswering(line.finished!);
      throw error;
    }
  }

  private stateOf(session: Session): SessionState {
    let state = this.sessions.get(session);
    if (!state) this.sessions.set(session, (state = { queues: new Map(), recentFolders: new Set(), roots: new Map() }));
    return state;
  }
}
