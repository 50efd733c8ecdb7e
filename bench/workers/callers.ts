import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../clock';
import { type Job, Outcome } from '../job';
import { CallLog } from './call-log';

export type Section = () => Promise<void>;

/** Runs `section` under the lock, and resolves once the release is acknowledged. */
export type WithLock = (name: string | string[], section: Section, isReader: boolean) => Promise<unknown>;

/** Runs the job's callers, each of which takes the lock again as soon as it has released it. */
export async function runCallers(job: Job, withLock: WithLock): Promise<CallLog> {
  const log = new CallLog();
  const nextName = namer(job);

  async function runCaller(caller: number): Promise<void> {
    // Starting from the caller's number spreads the writes out.
    let calls = caller;
    let enteredAt: number;
    let leftAt: number;
    const section: Section = async () => {
      enteredAt = now();
      // Even an empty section yields once, or callers of one process could never be seen to overlap.
      await (job.section > 0 && occupyUntil(enteredAt + job.section, job.section));
      leftAt = now();
    };

    let askedAt = now();
    do {
      const isReader = calls++ % (job.readsPerWrite + 1) !== 0;
      enteredAt = leftAt = 0;
      await withLock(nextName(), section, isReader);
      const returnedAt = now();
      if (enteredAt === 0) log.add(askedAt, returnedAt, returnedAt, Outcome.GaveUp);
      else log.add(askedAt, enteredAt, leftAt, isReader ? Outcome.HeldAsReader : Outcome.Held);
      askedAt = returnedAt;
    } while (askedAt < job.endAt);
  }

  await sleep(Math.max(0, job.startAt - now()));
  await Promise.all(Array.from({ length: job.callers }, (_, caller) => runCaller(caller)));
  return log;
}

function namer({ name, namesPerLock, newNameEachTime }: Job): () => string | string[] {
  let count = 0;
  if (newNameEachTime) return () => `${name}-${count++}`;
  const names = namesPerLock > 1 ? Array.from({ length: namesPerLock }, (_, index) => `${name}-${index}`) : name;
  return () => names;
}

async function occupyUntil(endAt: number, duration: number): Promise<void> {
  await sleep(duration);
  // Node's timers count whole milliseconds and fire early on a busy loop, which would favour the locks that poll.
  while (now() < endAt);
}
