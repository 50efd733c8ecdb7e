import { AsyncResource } from 'node:async_hooks';
import { LockTimeoutError } from '../../errors';
import type { Connection } from '../../zookeeper/connection';
import { Recipes } from '../recipes/recipes';
import type { Grant } from './grant';
import { LocalLock, type LocalLockOwner } from './local-lock';
import { UNWANTED, type Waiter } from './waiter';

/** Sends each waiter to the `LocalLock` of its name, which exists only while it is in use. */
export class LocalLocks implements LocalLockOwner {
  private readonly plain = new Map<string, LocalLock>();
  /** A loop outlives the caller that starts it, and must not carry that caller's request context to the next. */
  private readonly neutralContext = new AsyncResource('ZookeeperLock');
  private current?: Recipes;

  constructor(readonly connection: Connection) {}

  get recipes(): Recipes {
    const { session } = this.connection;
    if (this.current?.session === session) return this.current;
    this.stopTimers();
    return (this.current = new Recipes(session));
  }

  /** Whether plain callers of this process hold or want the lock. */
  isInUse(path: string): boolean {
    return this.plain.has(path);
  }

  /** Resolves with the grant. A waiter that is turned away has by then no node left that could block its next try. */
  join(path: string, waiter: Waiter<Grant>): Promise<Grant> {
    const { root, mode, isOrdered } = waiter.caller.call;
    const existing = isOrdered ? undefined : this.plain.get(path);
    const lock = existing ?? new LocalLock(this, { root, path, mode, isOrdered });
    if (!isOrdered) this.plain.set(path, lock);
    lock.add(waiter);
    if (existing) return waiter.outcome;
    const finished = this.neutralContext.runInAsyncScope(() => lock.run());
    if (!isOrdered) return waiter.outcome;
    return waiter.outcome.catch(async (error: unknown) => {
      if (error === UNWANTED || error instanceof LockTimeoutError)
        await this.connection.session.whileAnswering(finished);
      throw error;
    });
  }

  onIdle(path: string, lock: LocalLock): void {
    if (this.plain.get(path) === lock) this.plain.delete(path);
  }

  stopTimers(): void {
    this.current?.stopTimers();
  }

  /** Removes the empty folders that would otherwise be left behind. */
  async tidyUp(): Promise<void> {
    const { current } = this;
    if (current?.session.isReachable) await current.session.whileAnswering(current.tidyUp());
  }
}
