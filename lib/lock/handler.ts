import { types } from 'node:util';
import { isObservable } from 'rxjs';
import { describeLock, LockLostError } from '../errors';
import { heldScope, runInScope, type Scope } from './context';
import type { HeldLock } from './held-lock';

export type Work<T> = (lock: HeldLock) => T | Promise<T>;

/** Starts the work at once, and releases the lock when it has ended or its time is up. */
export async function runHandler<T>(scope: Scope, work: Work<T>, holdTimeout: number): Promise<T> {
  const { lock } = scope;
  let result: T;
  try {
    result = await (holdTimeout === Infinity ? runInScope(scope, work) : runWithLimit(scope, work, holdTimeout));
  } finally {
    // Or a handler that starts its own next run would keep all earlier runs in memory.
    scope.outer = heldScope(scope.outer);
    await lock.release();
  }
  if (lock.lost) throw new LockLostError(lock.name, lock.lost, result);
  refuseLateWork(lock.name, result);
  return result;
}

function runWithLimit<T>(scope: Scope, work: Work<T>, holdTimeout: number): Promise<T> {
  return new Promise((resolve, reject) => {
    scope.lock.limitTo(holdTimeout, reject);
    // Not resolve(promise), after which the time limit could no longer reject.
    Promise.resolve(runInScope(scope, work)).then(resolve, reject);
  });
}

/** The body of a generator or an Observable runs only when someone reads it, which would be without the lock. */
function refuseLateWork(name: string, result: unknown): void {
  if (typeof result !== 'object' || result === null) return;
  if (types.isGeneratorObject(result)) {
    throw new TypeError(
      `${describeLock(name)} was released before its handler's generator could run. Consume the generator inside ` +
        'the handler, or hold the lock within the generator, with acquire().',
    );
  }
  // isObservable() alone reads "lift", and a result may be a proxy that throws on any property that it lacks.
  if ('lift' in result && isObservable(result)) {
    throw new TypeError(
      `${describeLock(name)} was released before its handler's Observable could run. Declare the method as returning ` +
        'Observable<…>, without async and with Observable imported as a value, or return lastValueFrom(…).',
    );
  }
}
