import { Logger } from '@nestjs/common';
import { Observable, type Observer, type OperatorFunction, Subject, type Subscription } from 'rxjs';
import { describeError } from '../errors';
import type { JobEvent } from '../jobs/events';
import type { HoldTrace, LockEvent as LockingEvent, Reporter } from '../lock/events';
import type { HeldLock } from '../lock/held-lock';

/** What `ZookeeperLockService.events$` emits. Times are in milliseconds. */
export type LockEvent = LockingEvent | JobEvent;

export const logger = new Logger('ZookeeperLock');

const TRACER = 'The tracer of a hold';

/** Publishes what happens, and logs the part of it that an operator should see. */
export class EventStream implements Reporter {
  private readonly subject = new Subject<LockEvent>();
  readonly events$: Observable<LockEvent> = new GuardedObservable((subscriber) => this.subject.subscribe(subscriber));
  /** Set by the telemetry module. An event could not put the handler inside a span. */
  startTrace?: (lock: HeldLock) => HoldTrace;

  emit(event: LockEvent): void {
    if (event.type === 'connection') {
      const level = event.state === 'connected' || event.state === 'closed' ? 'log' : 'warn';
      logger[level](`ZooKeeper ${event.state}: ${event.detail}`);
    }
    if (this.subject.observed) this.subject.next(event);
  }

  log(level: 'log' | 'warn' | 'error', message: string, stack?: string): void {
    if (stack === undefined) logger[level](message);
    else logger[level](message, stack);
  }

  trace(lock: HeldLock): HoldTrace | undefined {
    const { startTrace } = this;
    return startTrace && guardTrace(() => startTrace(lock));
  }

  complete(): void {
    this.subject.complete();
  }
}

/** rxjs rethrows a subscriber's error from a timer, which would end the process and every lock with it. */
class GuardedObservable<T> extends Observable<T> {
  override pipe(...operators: OperatorFunction<never, unknown>[]): Observable<never> {
    const piped = super.pipe(...(operators as []));
    return new GuardedObservable((subscriber) => piped.subscribe(subscriber as never));
  }

  override subscribe(
    observerOrNext?: Partial<Observer<T>> | ((value: T) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    // An operator's own subscriber passes errors down the pipe, to the subscriber at its end.
    if (observerOrNext && 'unsubscribe' in observerOrNext) return super.subscribe(observerOrNext as Observer<T>);
    const observer =
      observerOrNext && typeof observerOrNext === 'object' ? observerOrNext : { next: observerOrNext, error, complete };
    return super.subscribe({
      next: (value) => guard(() => observer.next?.(value)),
      error: (reason) => (observer.error ? guard(() => observer.error?.(reason)) : logFailure(reason)),
      complete: () => guard(() => observer.complete?.()),
    });
  }
}

/** A span processor that throws must not leave a lock held. */
function guardTrace(start: () => HoldTrace): HoldTrace | undefined {
  let trace: HoldTrace | undefined;
  guard(() => (trace = start()), TRACER);
  return trace && { enclose: (handler) => trace!.enclose(handler), end: () => guard(() => trace!.end(), TRACER) };
}

function guard(callback: () => unknown, who?: string): void {
  try {
    const result = callback();
    if (result instanceof Promise) result.catch((error) => logFailure(error, who));
  } catch (error) {
    logFailure(error, who);
  }
}

function logFailure(error: unknown, who = 'A subscriber of events$'): void {
  logger.error(`${who} threw: ${describeError(error)}`, (error as Error | undefined)?.stack);
}
