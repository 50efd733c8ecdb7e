import type { Histogram, Meter } from '@opentelemetry/api';
import type { LockEvent } from '../runtime/event-stream';
import type { Runtime } from '../runtime/runtime';

/** In seconds. The SDK's own boundaries suit milliseconds. */
const BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

/** Counts and times events. Lock names come from request data and have no bound, so none is an attribute. */
export function recordMetrics(meter: Meter, runtime: Runtime): (event: LockEvent) => void {
  const durations = (name: string, description: string): Histogram =>
    meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries: BUCKETS } });

  const waits = durations('lock.wait.duration', 'Time from asking for a lock to the end of the wait');
  const holds = durations('lock.hold.duration', 'Time from the grant of a lock to its release');
  const held = meter.createUpDownCounter('lock.held', { description: 'Locks granted and not yet released' });
  const losses = meter.createCounter('lock.lost', { description: 'Locks lost while held' });
  const connected = meter.createUpDownCounter('lock.connected', { description: '1 while ZooKeeper can be reached' });
  const changes = meter.createCounter('lock.connection.changes', { description: 'Changes of connection state' });
  meter
    .createObservableGauge('lock.hold.oldest', { description: 'Age of the oldest hold, leaders aside', unit: 's' })
    .addCallback((result) => result.observe((runtime.locker?.ageOfOldestHold ?? 0) / 1000));
  let wasConnected = false;

  // A series that first appears at 1 shows no increase, so an alert would miss the first loss.
  losses.add(0);

  return (event) => {
    if ('waitTime' in event) waits.record(event.waitTime / 1000, { 'lock.outcome': event.type });
    switch (event.type) {
      case 'acquired':
        return held.add(1);
      case 'released':
        held.add(-1);
        return holds.record(event.holdTime / 1000);
      case 'lost':
        return losses.add(1);
      case 'connection': {
        const isConnected = event.state === 'connected';
        connected.add(Number(isConnected) - Number(wasConnected));
        wasConnected = isConnected;
        return changes.add(1, { 'lock.connection.state': event.state });
      }
    }
  };
}
