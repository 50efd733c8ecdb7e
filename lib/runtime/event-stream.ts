import { Logger } from '@nestjs/common';
import { Observable, type Observer, type OperatorFunction, Subject, type Subscription } from 'rxjs';
import { describeError, describeLock } from '../errors';
import type { JobEvent } from '../jobs/events';
import type { LockEvent as LockingEvent, Reporter } from '../lock/events';

/** What `ZookeeperLockService.events$` emits. Times are in milliseconds. */
export type LockEvent = LockingEvent | JobEvent;

export const logger = new Logger('ZookeeperLock');

/** Publishes what happens, and logs the part of it that an operator should see. */
export class EventStream implements Reporter {
  private readonly subject = new Subject<LockEvent>();
  readonly events$: Observable<never> = new GuardedObservable((subscriber) =>
    this.subject.subscribe(subscriber as never),
  );

  emit(event: LockEvent): void {
    if (event.type === 'lost') logger.error(`${describeLock(event.name)} was lost: ${event.reason}`);
    else if (event.type === 'tickSkipped') logger.debug(`Skipped a tick of ${event.job}: ${event.reason}`);
    else if (event.type === 'connection') {
      const level = event.state === 'connected' || event.state === 'closed' ? 'log' : 'warn';
      logger[level](`ZooKeeper ${event.state}: ${event.detail}`);
    }
    if (this.subject.observed) this.subject.next(event);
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

function guard(callback: () => unknown): void {
  try {
    const result = callback();
    if (result instanceof Promise) result.catch(logFailure);
  } catch (error) {
    logFailure(error);
  }
}

function logFailure(error: unknown): void {
  logger.error(`A subscriber of events$ threw: ${describeError(error)}`, (error as Error | undefined)?.stack);
}
