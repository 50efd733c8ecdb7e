import { AsyncResource } from 'node:async_hooks';
import { defer, from, fromEvent, merge, Observable, type ObservableInput, of, switchMap, takeUntil } from 'rxjs';
import { abortWith, onAbort } from '../lock/abort-listeners';
import type { Work } from './enclosure';

/**
 * Relays a source under a lock, from subscription until the source ends, the subscriber leaves or the lock is lost.
 *
 * @param signalOf Gives the caller's own way to cancel the wait.
 * @param runLocked Waits for the lock until the signal aborts, and runs the work under it.
 */
export function relayUnderLock(
  signalOf: () => AbortSignal | undefined,
  runLocked: (work: Work, signal: AbortSignal) => Promise<unknown>,
  source: () => unknown,
): Observable<unknown> {
  return new Observable((subscriber) => {
    // The subscriber is outside the lock: it must not see it as its own, or re-enter it.
    const next = AsyncResource.bind((value: unknown) => subscriber.next(value));
    const left = new AbortController();
    const wait = new AbortController();
    subscriber.add(() => {
      left.abort();
      wait.abort();
    });
    subscriber.add(abortWith([signalOf()], wait));

    const relay: Work = (lock, enclosure) => {
      if (subscriber.closed) return undefined;
      // Unsubscribing does not stop promises that the source has started, so they are told.
      const stopListening = onAbort(left.signal, () => {
        if (!lock.isReleased) (enclosure ?? lock).interrupt('its subscriber left');
      });
      // Both, because the source may have released the lock early, and be running on.
      const stop = merge(fromEvent(lock.signal, 'abort'), fromEvent(left.signal, 'abort'));
      return new Promise<void>((complete, error) => {
        // A wrapper that shares the source among subscribers must not take a cut-off stream for a whole one.
        const end = (): void => (enclosure && lock.signal.aborted ? error(lock.signal.reason) : complete());
        defer(() => flatten(source()))
          .pipe(takeUntil(stop))
          .subscribe({ next, error, complete: end });
      }).finally(stopListening);
    };
    runLocked(relay, wait.signal).then(
      () => subscriber.complete(),
      (error) => subscriber.error(error),
    );
  });
}

/** An async wrapper gives a promise of the method's Observable, and a cache may give a plain value. */
function flatten(result: unknown): ObservableInput<unknown> {
  if (isSubscribable(result)) return result;
  return from(Promise.resolve(result)).pipe(switchMap((value) => (isSubscribable(value) ? value : of(value))));
}

/** Not `isObservable`, which does not know the Observables of other libraries. */
function isSubscribable(value: unknown): value is Observable<unknown> {
  return typeof (value as Partial<Observable<unknown>> | undefined)?.subscribe === 'function';
}
