import { quote, seconds } from '../lock/log/wording';
import type { SkipCause } from './events';
import type { History } from './history';

export interface Skip {
  cause: SkipCause;
  reason: string;
}

export const ALREADY_RUN: Skip = { cause: 'alreadyRun', reason: 'it has run already' };
export const SHUTTING_DOWN: Skip = { cause: 'shuttingDown', reason: 'the application is shutting down' };
export const UNAVAILABLE: Skip = { cause: 'unavailable', reason: 'the lock or the record could not be had' };

export function lockTaken(waitTimeout: number): Skip {
  return { cause: 'lockTaken', reason: `the lock stayed taken for its waitTimeout of ${waitTimeout} ms` };
}

export function stillWaiting(age: number): Skip {
  return { cause: 'stillWaiting', reason: `an earlier tick is still waiting for the lock, after ${seconds(age)}` };
}

/** @param heldSince Stands in for the start of a run by the first release, which records none. */
export function stillRunning({ record }: History, heldSince: number, now: number): Skip {
  const run = record.run?.outcome === 'running' ? record.run : undefined;
  const where = run ? ` on ${quote(run.host)}, pid ${run.pid}` : '';
  const age = now - (run?.startedAt ?? heldSince);
  return { cause: 'stillRunning', reason: `the last run is still going${where}, after ${seconds(age)}` };
}
