import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { now } from '../clock';
import { type Contestant, familyOf, usesRedis } from '../contestants';
import type { Figures } from '../figures';
import { type Job, PLAIN_USAGE, type Usage } from '../job';
import type { Arena } from './arena';
import { countViolations } from './exclusion';
import { holdsAmong, summarize } from './summary';

export interface Course extends Partial<Usage> {
  processes?: number;
  /** Each process has a name to itself. */
  ownNames?: boolean;
  /** Fills the name up to this length with a character of three UTF-8 bytes. */
  nameLength?: number;
  /** Seconds that the callers get to line up before the counting starts. */
  leadIn?: number;
  /** Lengthens the run by this factor, where a lock is too slow to count many of. */
  stretch?: number;
}

export class ExclusionError extends Error {}

// Time for the job to reach every worker, so that they start together.
const START_DELAY = 20;
const START_DELAY_WITH_PROFILER = 500;

/** One call of a lock whose name is new. */
export function plainJob(contestant: Contestant): Omit<Job, 'callsFile'> {
  return { ...PLAIN_USAGE, contestant, name: randomUUID().slice(0, 8), startAt: 0, endAt: 0, keepsLock: false };
}

/** Runs one contestant for a time, and throws if its holders overlapped. Our workers profile a race with a label. */
export async function race(
  arena: Arena,
  contestant: Contestant,
  { processes = 1, ownNames = false, nameLength = 0, leadIn = 0, stretch = 1, ...usage }: Course,
  seconds: number,
  label?: string,
): Promise<Figures> {
  const family = familyOf(contestant);
  const workers = await arena.workers(family, processes);
  const profileFolder = family === 'ours' && label ? arena.profileFolder : undefined;
  const before = await arena.zookeeper.stats();

  const startAt = now() + (profileFolder ? START_DELAY_WITH_PROFILER : START_DELAY);
  const window = { from: startAt + 1000 * leadIn, to: startAt + 1000 * (leadIn + stretch * seconds) };
  const job = { ...plainJob(contestant), ...usage, startAt, endAt: window.to };
  await Promise.all(
    workers.map((worker, index) =>
      worker.perform({
        ...job,
        name: (ownNames ? `${job.name}-${index}` : job.name).padEnd(nameLength, '錠'),
        profileFile: profileFolder && join(profileFolder, `${label}-${index}.cpuprofile`),
      }),
    ),
  );
  const after = await arena.zookeeper.stats();

  const callsByProcess = workers.map((worker) => worker.readCalls());
  const holds = holdsAmong(callsByProcess.flat());
  const violations = ownNames || job.newNameEachTime ? 0 : countViolations(holds, job.permits);
  if (violations > 0) throw new ExclusionError(`${contestant}: ${violations} of ${holds.length} holds overlapped`);
  const figures = summarize(callsByProcess, window);
  return usesRedis(family) ? figures : { ...figures, requests: (after.requests - before.requests) / holds.length };
}
