import { AsyncResource } from 'node:async_hooks';
import { defer, fromEvent, merge, Observable, type ObservableInput, takeUntil } from 'rxjs';
import type { HeldLock } from '../lock/held-lock';

/** Waits for the lock until the signal aborts, and runs the work under it. */
export type RunLocked = (work: (lock: HeldLock) => Promise<void>, signal: AbortSignal) => Promise<void>;

/** Relays a source under a lock, from subscription until the source ends, the subscriber leaves or the lock is lost. */
export function relayUnderLock(runLocked: RunLocked, source: () => ObservableInput<unknown>): Observable<unknown> {
  return new Observable((subscriber) => {
    // The subscriber is outside the lock: it must not see it as its own, or re-enter it.
    const next = AsyncResource.bind((value: unknown) => subscriber.next(value));
    const left = new AbortController();
    const relay = (lock: HeldLock): Promise<void> =>
      new Promise((complete, error) => {
        if (subscriber.closed) return complete();
        // Unsubscribing does not stop promises that the source has started, so they are told.
        left.signal.addEventListener('abort', () => {
          if (!lock.isReleased) lock.interrupt('its subscriber left');
        });
        // Both, because the source may have released the lock early, and be running on.
        const stop = merge(fromEvent(lock.signal, 'abort'), fromEvent(left.signal, 'abort'));
        defer(source).pipe(takeUntil(stop)).subscribe({ next, error, complete });
      });
    runLocked(relay, left.signal).then(
      () => subscriber.complete(),
      (error) => subscriber.error(error),
    );
    return () => left.abort();
  });
}
