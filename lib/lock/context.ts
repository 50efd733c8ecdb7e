import { AsyncLocalStorage } from 'node:async_hooks';
import type { HeldLock } from './held-lock';
import type { Lock } from './lock';

/** A handler that runs under a lock, and the handlers that it was called from. */
export interface Scope {
  readonly lock: HeldLock;
  outer?: Scope;
  /**
   * The handler runs on past its `holdTimeout`. It still encloses its calls, or a re-entrant one would take the lock
   * anew, and write what the handler read long ago with a token that is fresh.
   */
  isOverdue?: boolean;
}

const scopes = new AsyncLocalStorage<Scope>();

export function runInScope<T>(scope: Scope, work: (lock: HeldLock) => T | Promise<T>): Promise<T> {
  return scopes.run(scope, () => {
    scope.lock.adoptContext();
    // A lazy thenable, such as a query builder, starts its work here, inside the scope.
    return Promise.resolve(work(scope.lock));
  });
}

/** The innermost scope, from this one outwards, whose lock has not been released or whose handler is overdue. */
export function heldScope(scope: Scope | undefined): Scope | undefined {
  while (scope?.lock.isReleased && !scope.isOverdue) scope = scope.outer;
  return scope;
}

export function currentScope(): Scope | undefined {
  return heldScope(scopes.getStore());
}

/** The locks that are still held by this handler and those around it, innermost first. */
export function enclosingLocks(innermost: Scope | undefined): HeldLock[] {
  const locks: HeldLock[] = [];
  for (let scope = heldScope(innermost); scope; scope = heldScope(scope.outer)) locks.push(scope.lock);
  return locks;
}

export function runsUnder(lock: HeldLock): boolean {
  return enclosingLocks(currentScope()).includes(lock);
}

/**
 * The lock of the innermost `@DistributedLock` method or `withLock` callback that the calling code runs in.
 *
 * @throws Error when there is none.
 */
export function currentLock(): Lock {
  const scope = scopes.getStore();
  if (!scope) throw new Error('currentLock() was called outside a @DistributedLock method or a withLock() callback');
  return scope.lock;
}
