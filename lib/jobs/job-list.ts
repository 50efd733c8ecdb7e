import { ticksPath } from '../lock/format/layout';
import { mapLimited } from '../lock/map-limited';
import { Code, expectOk } from '../zookeeper/client';
import type { Session } from '../zookeeper/session';
import { type Channel, get, heldSince, unlockedChannel } from './channel';
import {
  type JobRecord,
  parseJobRecord,
  parseSharedRecord,
  parseSharedRecordName,
  type RunRecord,
  sharedRecordPath,
} from './tick-record';

const READS_AT_ONCE = 100;

/** One run of a scheduled job. Of a run by the first release, only `tick` and `startedAt` are known. */
export interface JobRun {
  /** The due time. */
  tick: Date;
  /** `unknown` if it has released its lock and not been seen to end, or a replica of the first release ran it. */
  outcome: 'running' | 'succeeded' | 'failed' | 'interrupted' | 'unknown';
  /** Counts from 1. */
  attempt?: number;
  /** Where it ran. */
  host?: string;
  /** The process that ran it. */
  pid?: number;
  /** By ZooKeeper's clock. */
  startedAt: Date;
  /** By ZooKeeper's clock. For an interrupted run, when that was noticed. */
  endedAt?: Date;
}

/** What ZooKeeper knows of a scheduled job. */
export interface JobInfo {
  /** The job's name, or `Class.method`. */
  job: string;
  /** The name of its lock. */
  name: string;
  /** Missing if it has never run. */
  lastRun?: JobRun;
  /** Missing if no run is known to have succeeded. */
  lastSuccess?: JobRun;
}

/** It changes nothing on the server. */
export async function listJobs(session: Session, root: string): Promise<JobInfo[]> {
  const channel = unlockedChannel(session);
  const folder = ticksPath(root);
  await session.syncWithQuorum();
  const { children = [] } = expectOk(await channel.ask(['children', folder]), folder, Code.NoNode);
  const records: JobRecord[] = [];
  const byFirstRelease = new Map<string, JobInfo>();
  const read = async (node: string): Promise<void> => {
    const path = `${folder}/${node}`;
    const shared = parseSharedRecordName(node);
    if (!shared) return void records.push(...(await readJobRecord(channel, path)));
    const lastRun = await readRunOfFirstRelease(channel, path);
    if (lastRun) byFirstRelease.set(path, { job: shared.job, name: shared.lock, lastRun });
  };
  await mapLimited(children, READS_AT_ONCE, read);

  const unmatched = new Map(byFirstRelease);
  const jobs = records.map(({ job, name, lock, run, lastSuccess }): JobInfo => {
    const path = sharedRecordPath(root, lock, job);
    unmatched.delete(path);
    const lastRun = byFirstRelease.get(path)?.lastRun ?? (run && toJobRun(run));
    return { job, name, lastRun, lastSuccess: lastSuccess && toJobRun(lastSuccess) };
  });
  return [...jobs, ...unmatched.values()].sort((a, b) => compare(a.job, b.job) || compare(a.name, b.name));
}

/** Empty if the record has gone. */
async function readJobRecord(channel: Channel, path: string): Promise<JobRecord[]> {
  const { data, stat } = await get(channel, path);
  if (!stat) return [];
  const record = parseJobRecord(path, data);
  if (record.run?.outcome !== 'running' || (await heldSince(channel, record.run.holder))) return [record];
  // The run may have ended in good order between the two reads.
  const again = await get(channel, path);
  if (again.stat?.version !== stat.version) return again.stat ? [parseJobRecord(path, again.data)] : [];
  return [{ ...record, run: { ...record.run, outcome: 'interrupted' } }];
}

async function readRunOfFirstRelease(channel: Channel, path: string): Promise<JobRun | undefined> {
  const { data, stat } = await get(channel, path);
  const { ran, holder, ranByFirstRelease } = parseSharedRecord(path, data);
  if (!stat || ranByFirstRelease || ran.length === 0) return undefined;
  const outcome = holder && (await heldSince(channel, holder)) ? 'running' : 'unknown';
  return { tick: new Date(ran.at(-1)![1]), outcome, startedAt: new Date(stat.mtime) };
}

function toJobRun({ tick, outcome, attempt, host, pid, startedAt, endedAt }: RunRecord): JobRun {
  const end = endedAt === undefined ? undefined : new Date(endedAt);
  return { tick: new Date(tick), outcome, attempt, host, pid, startedAt: new Date(startedAt), endedAt: end };
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
