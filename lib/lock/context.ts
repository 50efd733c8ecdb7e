import { AsyncLocalStorage } from 'node:async_hooks';
import type { HeldLock } from './held-lock';
import type { Lock } from './lock';

/** A handler that runs under a lock, and the handlers that it was called from. */
export interface Scope {
  readonly lock: HeldLock;
  outer?: Scope;
}

const scopes = new AsyncLocalStorage<Scope>();

export function runInScope<T>(scope: Scope, work: (lock: HeldLock) => T): T {
  return scopes.run(scope, work, scope.lock);
}

/** The innermost scope, from this one outwards, whose lock has not been released. */
export function heldScope(scope: Scope | undefined): Scope | undefined {
  while (scope?.lock.isReleased) scope = scope.outer;
  return scope;
}

export function currentScope(): Scope | undefined {
  return heldScope(scopes.getStore());
}

export function runsUnder(lock: HeldLock): boolean {
  for (let scope = currentScope(); scope; scope = scope.outer) if (scope.lock === lock) return true;
  return false;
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
