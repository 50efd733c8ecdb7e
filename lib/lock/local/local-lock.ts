import { LockUnavailableError } from '../../errors';
import type { Connection } from '../../zookeeper/connection';
import { Attempt, type Target, type Win } from '../recipes/attempt';
import type { Recipes } from '../recipes/recipes';
import type { Grant } from './grant';
import { Tenure } from './tenure';
import { WaitList } from './wait-list';
import type { Waiter } from './waiter';

export interface LocalLockOwner {
  readonly connection: Connection;
  /** Those of the current session. */
  readonly recipes: Recipes;
  onIdle(path: string, lock: LocalLock): void;
}

/**
 * A lock as this process sees it: callers who wait in memory, and a loop that gets one node after another for them.
 * All plain callers of a name share one, so that the process contends only once. An ordered caller has its own.
 */
export class LocalLock {
  private readonly waiters = new WaitList<Grant>(() => this.attempt?.onDemandChange());
  private attempt?: Attempt;

  constructor(
    private readonly owner: LocalLockOwner,
    private readonly target: Target,
  ) {}

  add(waiter: Waiter<Grant>): void {
    this.waiters.add(waiter);
  }

  /** Resolves when it has no waiter and no node left. */
  async run(): Promise<void> {
    const { waiters, target, owner } = this;
    while (waiters.size > 0) {
      const attempt = (this.attempt = new Attempt(target, waiters));
      const { recipes } = owner;
      let win: Win | undefined;
      try {
        win = await (recipes.session.isReachable ? recipes.obtain(attempt) : this.awaitConnection(attempt));
      } catch (error) {
        // The waiters of a session that has ended carry on in the next.
        if (recipes.session.ended) continue;
        waiters.dismissAll((name) => new LockUnavailableError(name, 'ZooKeeper refused a request', error));
      }
      this.attempt = undefined;
      if (win) await (waiters.size > 0 ? new Tenure(win, target, waiters).run() : win.node.remove());
    }
    owner.onIdle(target.path, this);
  }

  private async awaitConnection({ wakeup }: Attempt): Promise<undefined> {
    const { watchers } = this.owner.connection;
    watchers.add(wakeup.ring);
    await wakeup.sleep();
    watchers.delete(wakeup.ring);
  }
}
