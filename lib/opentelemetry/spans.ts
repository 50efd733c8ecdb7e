import { type Attributes, SpanStatusCode, type Tracer } from '@opentelemetry/api';
import type { LockEvent } from '../runtime/event-stream';

/** Makes spans after the fact. These events come in the caller's async context, so its span becomes the parent. */
export function recordSpans(tracer: Tracer): (event: LockEvent) => void {
  function recordPast(operation: string, duration: number, attributes: Attributes): void {
    const now = performance.now();
    tracer.startSpan(operation, { startTime: now - duration, attributes }).end(now);
  }

  return (event) => {
    switch (event.type) {
      case 'acquired':
      // Not an error status: a tryAcquire that finds the lock taken ends this way too.
      case 'timedOut':
        return recordPast('lock.wait', event.waitTime, { 'lock.name': event.name, 'lock.outcome': event.type });
      case 'released':
        return recordPast('lock.hold', event.holdTime, { 'lock.name': event.name });
      case 'lost':
        // A root: the active span is that of whoever opened the connection, not the holder's.
        return tracer
          .startSpan('lock.lost', { root: true, attributes: { 'lock.name': event.name } })
          .setStatus({ code: SpanStatusCode.ERROR, message: event.reason })
          .end();
    }
  };
}
