import { inspect, types } from 'node:util';
import { isObservable } from 'rxjs';
import { describeError, describeLock, LockLostError } from '../errors';
import { heldScope, runInScope, type Scope } from './context';
import type { HoldTrace, Reporter } from './events';
import type { HeldLock } from './held-lock';
import type { Hold } from './hold';
import { describeHolder } from './log/wording';

export type Work<T> = (lock: HeldLock) => T | Promise<T>;

/** Starts the work at once, and releases the lock when it has ended or its time is up. */
export async function runHandler<T>(
  hold: Hold,
  outer: Scope | undefined,
  work: Work<T>,
  reporter: Reporter,
): Promise<T> {
  const { lock, call } = hold;
  const scope: Scope = { lock, outer };
  let result: T;
  try {
    result = await (call.holdTimeout === Infinity
      ? start(scope, work, hold.trace)
      : runWithLimit(hold, scope, work, reporter));
  } finally {
    // Or a handler that starts its own next run would keep all earlier runs in memory.
    scope.outer = heldScope(scope.outer);
    await lock.release();
  }
  if (lock.lost) throw new LockLostError(lock.name, lock.lost, result);
  refuseLateWork(result);
  return result;
}

/** Whether the error only says that the lock's signal aborted: its reason, or what Node and HTTP clients throw for it. */
export function isAbort(error: unknown, lock: HeldLock): boolean {
  if (error instanceof LockLostError) return error.lockName === lock.name;
  return error instanceof Error && (error.name === 'AbortError' || error.name === 'CanceledError');
}

function start<T>(scope: Scope, work: Work<T>, trace: HoldTrace | undefined): Promise<T> {
  return trace ? trace.enclose(() => runInScope(scope, work)) : runInScope(scope, work);
}

function runWithLimit<T>(hold: Hold, scope: Scope, work: Work<T>, reporter: Reporter): Promise<T> {
  const { lock, call, trace } = hold;
  return new Promise((resolve, reject) => {
    lock.limitTo(call.holdTimeout, (error) => {
      scope.isOverdue = true;
      reject(error);
    });
    const onError = (error: unknown): void => {
      if (!scope.isOverdue) reject(error);
      else if (!isAbort(error, lock)) logLateError(hold, error, reporter);
    };
    // Not resolve(promise), after which the time limit could no longer reject.
    void start(scope, work, trace)
      .then(resolve, onError)
      .then(() => (scope.isOverdue = false));
  });
}

/** The caller has had its answer, so nobody else would hear of this error. */
function logLateError(hold: Hold, error: unknown, reporter: Reporter): void {
  const what = `${describeLock(hold.lock.name)}: ${describeHolder(hold)} failed after its holdTimeout`;
  // String() throws for an object without a prototype, and says nothing of a plain one.
  if (error instanceof Error) reporter.log('error', `${what}: ${describeError(error)}`, error.stack);
  else reporter.log('error', `${what}: ${inspect(error)}`);
}

/** The body of a generator or an Observable runs only when someone reads it, which would be without the lock. */
function refuseLateWork(result: unknown): void {
  if (typeof result !== 'object' || result === null) return;
  if (types.isGeneratorObject(result)) {
    throw new TypeError(
      "The lock was released before its handler's generator could run. Consume the generator inside " +
        'the handler, or hold the lock within the generator, with acquire().',
    );
  }
  // isObservable() alone reads "lift", and a result may be a proxy that throws on any property that it lacks.
  if ('lift' in result && isObservable(result)) {
    throw new TypeError(
      "The lock was released before its handler's Observable could run. Declare the method as returning " +
        'Observable<…>, without async and with Observable imported as a value, or return lastValueFrom(…).',
    );
  }
}
