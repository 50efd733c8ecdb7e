// The actions that take no lock: list, inspect, revoke and jobs.
import { describeLock } from '../errors';
import type { JobInfo } from '../jobs/job-list';
import type { LockInfo, Participant } from '../lock/admin/inspection';
import type { ZookeeperLockService } from '../zookeeper-lock.service';
import type { Invocation } from './arguments';
import { type Cell, print, tell, toJson, toTable } from './output';
import { createService, reportFailure } from './service';

const LOCK_HEADINGS = ['NAME', 'STATE', 'MODE', 'HOST', 'PID', 'SINCE'];
const JOB_HEADINGS = ['JOB', 'LOCK', 'TICK', 'OUTCOME', 'ATTEMPT', 'HOST', 'PID', 'STARTED', 'LAST_SUCCESS'];

interface Answer {
  value: unknown;
  headings: string[];
  rows: Cell[][];
  ifEmpty: string;
}

export async function answer(invocation: Invocation): Promise<void> {
  let service: ZookeeperLockService | undefined;
  try {
    service = createService(invocation);
    await service.runtime.startForReading();
    const { value, headings, rows, ifEmpty } = await ask(service, invocation);
    const { chroot, rootPath } = service.runtime.settings;
    if (invocation.json) print(toJson(value));
    else if (rows.length > 0) print(toTable(headings, rows));
    // With the root, because a wrong one looks just like an idle one.
    else tell(`${ifEmpty} under ${chroot}${rootPath}`);
  } catch (error) {
    process.exitCode = reportFailure(error);
  } finally {
    await service?.runtime.close();
  }
}

async function ask(service: ZookeeperLockService, { action, name, lockOptions }: Invocation): Promise<Answer> {
  const aboutLocks = { headings: LOCK_HEADINGS, ifEmpty: name ? `${describeLock(name)} is free` : 'No lock is held' };
  if (action === 'list') {
    const value = await service.list();
    return { ...aboutLocks, value, rows: value.flatMap(toLockRows) };
  }
  if (action === 'inspect') {
    const value = await service.inspect(name);
    return { ...aboutLocks, value, rows: toLockRows(value) };
  }
  if (action === 'revoke') {
    const value = await service.revoke(name, { waitTimeout: lockOptions.waitTimeout });
    return { ...aboutLocks, value, rows: toRows(name, 'revoked', value) };
  }
  const value = await service.jobs();
  return { headings: JOB_HEADINGS, ifEmpty: 'No job is recorded', value, rows: value.map(toJobRow) };
}

function toLockRows({ name, holders, waiters }: LockInfo): Cell[][] {
  return [...toRows(name, 'holds', holders), ...toRows(name, 'waits', waiters)];
}

function toRows(name: string, state: string, participants: Participant[]): Cell[][] {
  return participants.map(({ mode, host, pid, since }) => {
    return [name, state, typeof mode === 'number' ? `permits=${mode}` : mode, host, pid, since];
  });
}

function toJobRow({ job, name, lastRun: run, lastSuccess }: JobInfo): Cell[] {
  return [job, name, run?.tick, run?.outcome, run?.attempt, run?.host, run?.pid, run?.startedAt, lastSuccess?.tick];
}
