import type { Meter } from '@opentelemetry/api';
import type { JobServices } from '../jobs/job-services';
import type { LockEvent } from '../runtime/event-stream';

const OUTCOMES = { tickSucceeded: 'succeeded', tickFailed: 'failed', tickInterrupted: 'interrupted' };

/** Only decorated methods are named. Jobs that are made at run time have no bound, and are only counted. */
export function recordJobMetrics(meter: Meter, { declared }: JobServices): (event: LockEvent) => void {
  const skips = meter.createCounter('lock.ticks.skipped', { description: 'Scheduled ticks that this replica skipped' });
  const runs = meter.createCounter('lock.ticks.runs', { description: 'Runs of scheduled ticks that have ended' });
  const gaps = meter.createCounter('lock.ticks.gaps', { description: 'Stretches of ticks that no replica ran' });
  meter
    .createObservableGauge('lock.job.last_success', { description: 'When a job last succeeded anywhere', unit: 's' })
    .addCallback((result) => {
      for (const { lastSuccess: last } of declared) {
        if (last) result.observe(last.endedAt / 1000, { 'lock.job': last.job, 'lock.name': last.name });
      }
    });

  // A series that first appears at 1 shows no increase, so an alert would miss the first failure.
  for (const outcome of Object.values(OUTCOMES)) runs.add(0, { 'lock.outcome': outcome });
  gaps.add(0);

  return (event) => {
    switch (event.type) {
      case 'tickSkipped':
        return skips.add(1, { 'lock.skip.reason': event.cause });
      case 'tickSucceeded':
      case 'tickFailed':
      case 'tickInterrupted':
        return runs.add(1, { 'lock.outcome': OUTCOMES[event.type] });
      case 'ticksMissed':
        return gaps.add(1);
    }
  };
}
