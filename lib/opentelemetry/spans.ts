import { context, SpanStatusCode, trace, type Tracer } from '@opentelemetry/api';
import type { HoldTrace } from '../lock/events';
import type { HeldLock } from '../lock/held-lock';
import type { LockEvent } from '../runtime/event-stream';

/** Begins in the caller's async context, so the caller's span becomes the parent. */
export function traceHold(tracer: Tracer, lock: HeldLock): HoldTrace {
  const span = tracer.startSpan('lock.hold', { attributes: { 'lock.name': lock.name } });
  return {
    enclose: (handler) => context.with(trace.setSpan(context.active(), span), handler),
    end() {
      if (lock.lost) span.setStatus({ code: SpanStatusCode.ERROR, message: lock.lost });
      span.end();
    },
  };
}

/** Makes spans after the fact. A wait's event comes in the caller's async context, so its span becomes the parent. */
export function recordSpans(tracer: Tracer): (event: LockEvent) => void {
  return (event) => {
    if ('waitTime' in event) {
      const now = performance.now();
      const attributes = { 'lock.name': event.name, 'lock.outcome': event.type };
      const span = tracer.startSpan('lock.wait', { startTime: now - event.waitTime, attributes });
      // Not for a timeout: a tryAcquire that finds the lock taken ends that way too.
      if (event.type === 'unavailable') span.setStatus({ code: SpanStatusCode.ERROR, message: event.reason });
      span.end(now);
    } else if (event.type === 'lost') {
      // At once, and as a trace of its own: the holder may never end its spans.
      tracer
        .startSpan('lock.lost', { root: true, attributes: { 'lock.name': event.name } })
        .setStatus({ code: SpanStatusCode.ERROR, message: event.reason })
        .end();
    }
  };
}
