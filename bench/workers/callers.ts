import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../clock';
import { type Job, Outcome } from '../job';
import { CallLog } from './call-log';

export type Section = () => Promise<void>;

/** Runs `section` under the lock, and resolves once the release is acknowledged. */
export type WithLock = (name: string | string[], section: Section, isReader: boolean) => Promise<unknown>;

/** Makes the job's calls, and records them. */
export async function runCallers(job: Job, withLock: WithLock): Promise<CallLog> {
  const log = new CallLog();
  const nextName = namer(job);
  const pauses = numbersIn(job.pauses);
  let nextSection = job.firstSection || job.section;

  async function call(askedAt: number, isReader: boolean): Promise<void> {
    let enteredAt = 0;
    let leftAt = 0;
    const section: Section = async () => {
      enteredAt = now();
      const duration = nextSection;
      nextSection = job.section;
      // Even an empty section yields once, or callers of one process could never be seen to overlap.
      await (duration > 0 && sleepUntil(enteredAt + duration));
      leftAt = now();
    };
    try {
      await withLock(nextName(), section, isReader);
    } catch (error) {
      if ((error as { code?: string }).code !== 'LOCK_TIMEOUT') throw error;
    }
    if (enteredAt > 0) return log.add(askedAt, enteredAt, leftAt, isReader ? Outcome.HeldAsReader : Outcome.Held);
    const gaveUpAt = now();
    log.add(askedAt, gaveUpAt, gaveUpAt, Outcome.GaveUp);
  }

  async function runClosedLoop(caller: number): Promise<void> {
    for (let calls = 0; ; calls++) {
      if (pauses.length > 0) await sleepUntil(Math.min(now() + pauses[calls % pauses.length]!, job.endAt));
      const askedAt = now();
      if (askedAt >= job.endAt && calls >= job.leastCalls) return;
      // Adding the caller's number spreads the writes out.
      await call(askedAt, (caller + calls + 1) % (job.readsPerWrite + 1) !== 0);
    }
  }

  async function runOpenLoop(): Promise<void> {
    const calls: Promise<void>[] = [];
    let dueAt = job.startAt;
    for (const gap of numbersIn(job.arrivalGaps)) {
      dueAt += gap;
      if (dueAt >= job.endAt) break;
      await sleepUntil(dueAt);
      // From when it was due, or a process that falls behind would hide the wait that it causes.
      calls.push(call(dueAt, false));
    }
    await Promise.all(calls);
  }

  await sleepUntil(job.startAt);
  if (job.arrivalGaps) await runOpenLoop();
  else await Promise.all(Array.from({ length: job.callers }, (_, caller) => runClosedLoop(caller)));
  return log;
}

function numbersIn(text: string): number[] {
  return text ? text.split(' ').map(Number) : [];
}

function namer({ name, namesPerLock, newNameEachTime }: Job): () => string | string[] {
  let count = 0;
  if (newNameEachTime) return () => `${name}-${count++}`;
  const names = namesPerLock > 1 ? Array.from({ length: namesPerLock }, (_, index) => `${name}-${index}`) : name;
  return () => names;
}

async function sleepUntil(time: number): Promise<void> {
  const duration = time - now();
  if (duration > 0) await sleep(Math.round(duration));
  // Node's timers count whole milliseconds and fire early on a busy loop, which would favour the locks that poll.
  while (now() < time);
}
