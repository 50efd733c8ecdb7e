// Stored format: which ticks of a job have run, and how the last run ended. Times are epoch milliseconds.
import { createHash } from 'node:crypto';
import { ticksPath } from '../lock/format/layout';
import { escapeName, unescapeName } from '../lock/format/names';
import type { Span } from './timetable';

/** The node under which a run began. While that very node exists, the run is still going. */
export interface Holder {
  node: string;
  czxid: number;
}

export interface RunRecord {
  id: string;
  tick: number;
  attempt: number;
  /** `unknown`: the work has released the lock itself, so nobody can tell whether it is still going. */
  outcome: 'running' | 'succeeded' | 'failed' | 'interrupted' | 'unknown';
  host: string;
  pid: number;
  holder: Holder;
  startedAt: number;
  endedAt?: number;
}

interface AnyRecord {
  v: 1;
  ran: Span[];
  /** After this time, the job is taken to exist no more. */
  keepUntil?: number;
}

export interface JobRecord extends AnyRecord {
  job: string;
  /** For people: the lock's names, cut short if they are very long. */
  name: string;
  /** The first of the names. Whoever holds it excludes the job. */
  lock: string;
  timetable: string;
  /** When the timetable last changed. */
  since: number;
  /** Ticks that need no report: they ran, were reported, or fell due during a run. */
  accounted: Span[];
  run?: RunRecord;
  lastSuccess?: RunRecord;
}

/**
 * The only record that the first release knows, shared by all jobs with one name and one first lock. We add our ticks to
 * it so that such a replica skips them, and go by those that it added.
 */
export interface SharedRecord extends AnyRecord {
  holder?: Holder;
  /** The part of `ran` that the first release wrote. That release drops this field, and then all of `ran` counts. */
  ranByFirstRelease?: Span[];
}

export function jobRecordPath(root: string, lockNames: readonly string[], job: string): string {
  // Short, so that the listing of many thousands of records fits in one reply.
  const digest = createHash('sha256').update(JSON.stringify([job, ...lockNames]));
  return `${ticksPath(root)}/${digest.digest('hex').slice(0, 32)}`;
}

export function sharedRecordPath(root: string, lockName: string, job: string): string {
  // Escaping never yields "#", so no two pairs of names share a record.
  return `${ticksPath(root)}/${escapeName(lockName)}#${escapeName(job)}`;
}

/** `undefined` for the node of a job record. */
export function parseSharedRecordName(node: string): { lock: string; job: string } | undefined {
  const [lock, job] = node.split('#').map(unescapeName);
  return job === undefined ? undefined : { lock: lock!, job };
}

export function parseSharedRecord(path: string, data = ''): SharedRecord {
  if (data === '') return { v: 1, ran: [] };
  return parse<SharedRecord>(path, data, (record) => areSpans(record.ranByFirstRelease ?? []));
}

export function parseJobRecord(path: string, data = ''): JobRecord {
  return parse<JobRecord>(path, data, (record) => typeof record.lock === 'string' && areSpans(record.accounted));
}

function parse<T extends AnyRecord>(path: string, data: string, isWhole: (record: T) => boolean): T {
  try {
    const record = JSON.parse(data) as T;
    if (record.v === 1 && areSpans(record.ran) && isWhole(record)) return record;
  } catch {
    // Reported below.
  }
  throw new Error(`The tick record ${path} is damaged or comes from a later release. Delete it to start afresh.`);
}

function areSpans(spans: Span[]): boolean {
  return spans.every((span) => span.length === 2 && span.every(Number.isFinite));
}
