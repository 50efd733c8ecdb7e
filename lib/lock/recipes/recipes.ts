import type { Session } from '../../zookeeper/session';
import type { Attempt, Win } from './attempt';
import { createWithRetry, type Detour } from './create-retry';
import { Queues } from './queues';
import { prepareRoot } from './root';
import { Starvation } from './starvation';

/** Gets nodes in one session, each by the recipe that suits it: create-retry, or the queue. */
export class Recipes {
  private readonly queues: Queues;
  private readonly starvation: Starvation;
  /** `true` once the root is prepared. */
  private readonly roots = new Map<string, Promise<void> | true>();

  constructor(readonly session: Session) {
    this.queues = new Queues(session);
    this.starvation = new Starvation(session);
  }

  /** Resolves with a node that holds the lock, or with `undefined` if the attempt was abandoned and has left none. */
  async obtain(attempt: Attempt): Promise<Win | undefined> {
    const { session, queues, starvation } = this;
    const { root, path, isOrdered } = attempt.target;
    const preparing = this.prepare(root);
    if (preparing) await preparing;
    queues.searchLater(root);
    if (isOrdered) return this.enterQueue(attempt, 'ordered') as Promise<Win | undefined>;

    const folder = queues.folderAt(path);
    let detour: Detour | undefined = starvation.takeWarning(path) ? 'starvation' : undefined;
    if (folder?.exists && folder.isCalm && !attempt.demand.needsVerdict) await queues.sweepNow(folder);
    else if (folder?.exists) detour ??= 'folder';
    for (;;) {
      const queued = detour ? await this.enterQueue(attempt, detour) : 'no folder';
      if (queued !== 'no folder') return queued;
      const raced = await createWithRetry(session, attempt, starvation);
      if (typeof raced !== 'string') return raced;
      detour = raced;
    }
  }

  /** Removes the empty folders that the session would otherwise leave behind. */
  tidyUp(): Promise<void> {
    return this.queues.sweepAll();
  }

  stopTimers(): void {
    this.queues.stopTimers();
  }

  private enterQueue(attempt: Attempt, why: Detour | 'ordered'): Promise<Win | 'no folder' | undefined> {
    const queue = this.queues.queueFor(attempt.target);
    if (why === 'folder') queue.folder.noteFound();
    return queue.enter(attempt, why !== 'folder');
  }

  /** With `auth`, a root gets its ACL before its first use. Without, a missing root shows at the first create. */
  private prepare(root: string): Promise<void> | undefined {
    const { session, roots } = this;
    if (!session.hasAuth) return undefined;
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
}
