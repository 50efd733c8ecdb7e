import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { now } from '../clock';
import { type Contestant, familyOf, usesRedis } from '../contestants';
import type { Figures } from '../figures';
import { type Job, PLAIN_USAGE, type Usage } from '../job';
import type { Arena } from './arena';
import { countViolations } from './exclusion';
import { randomGaps } from './schedule';
import { holdsAmong, summarize } from './summary';

/** What one process does. */
interface Part extends Partial<Usage> {
  /** Milliseconds that its link adds to a round trip. */
  latency?: number;
  /** The mean of a caller's random pause before each call, in milliseconds. */
  meanPause?: number;
  /** Makes the load an open loop: calls arrive at random, whether or not the earlier ones have been served. */
  callsPerSecond?: number;
}

export interface Course extends Part {
  processes?: number;
  /** How the first process differs from the others. */
  first?: Part;
  /** Each process has a name to itself. */
  ownNames?: boolean;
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
  const name = randomUUID().slice(0, 8);
  return { ...PLAIN_USAGE, contestant, name, startAt: 0, endAt: 0, pauses: '', arrivalGaps: '', keepsLock: false };
}

/** Runs one contestant for a time, and throws if its holders overlapped. Our workers profile a race with a label. */
export async function race(
  arena: Arena,
  contestant: Contestant,
  { processes = 1, first, ownNames = false, leadIn = 0, stretch = 1, ...common }: Course,
  seconds: number,
  label?: string,
): Promise<Figures> {
  const family = familyOf(contestant);
  const workers = await arena.workers(family, processes);
  const profileFolder = family === 'ours' && label ? arena.profileFolder : undefined;
  const duration = 1000 * (leadIn + stretch * seconds);
  const parts = await Promise.all(
    workers.map((_, index) => prepare(arena, index, index === 0 ? { ...common, ...first } : common, duration)),
  );
  const before = await arena.zookeeper.stats();

  const startAt = now() + (profileFolder ? START_DELAY_WITH_PROFILER : START_DELAY);
  const window = { from: startAt + 1000 * leadIn, to: startAt + duration };
  const job = { ...plainJob(contestant), startAt, endAt: window.to };
  await Promise.all(
    workers.map((worker, index) =>
      worker.perform({
        ...job,
        ...parts[index],
        name: ownNames ? `${job.name}-${index}` : job.name,
        profileFile: profileFolder && join(profileFolder, `${label}-${index}.cpuprofile`),
      }),
    ),
  );
  const after = await arena.zookeeper.stats();

  const { permits = 1, newNameEachTime, latency } = common;
  const callsByProcess = workers.map((worker) => worker.readCalls());
  const holds = holdsAmong(callsByProcess.flat());
  const violations = ownNames || newNameEachTime ? 0 : countViolations(holds, permits);
  if (violations > 0) throw new ExclusionError(`${contestant}: ${violations} of ${holds.length} holds overlapped`);
  const figures = summarize(callsByProcess, window, permits, latency);
  return usesRedis(family) ? figures : { ...figures, requests: (after.requests - before.requests) / holds.length };
}

/** Sets a process's link, and returns what its job must say. */
async function prepare(arena: Arena, processIndex: number, part: Part, duration: number): Promise<Partial<Job>> {
  const { latency = 0, meanPause = 0, callsPerSecond, ...usage } = part;
  await arena.setLatency(processIndex, latency);
  return {
    ...usage,
    pauses: randomGaps(meanPause, duration, processIndex),
    arrivalGaps: callsPerSecond ? randomGaps(1000 / callsPerSecond, duration, processIndex) : '',
  };
}
