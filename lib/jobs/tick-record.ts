// Stored format: which ticks of a job have run.
import { ticksPath } from '../lock/format/layout';
import { escapeName } from '../lock/format/names';
import type { Span } from './timetable';

export interface TickRecord {
  v: 1;
  ran: Span[];
  /** The node under which the last run began. While that very node exists, the run is still going. */
  holder?: { node: string; czxid: number };
}

export function recordPath(root: string, lockName: string, job: string): string {
  // Escaping never yields "#", so no two pairs of names share a record.
  return `${ticksPath(root)}/${escapeName(lockName)}#${escapeName(job)}`;
}

export function parseRecord(path: string, data = ''): TickRecord {
  if (data === '') return { v: 1, ran: [] };
  try {
    const record = JSON.parse(data) as TickRecord;
    if (record.v === 1 && record.ran.every((span) => span.length === 2 && span.every(Number.isFinite))) return record;
  } catch {
    // Reported below.
  }
  throw new Error(`The tick record ${path} is damaged or comes from a later release. Delete it to start afresh.`);
}
