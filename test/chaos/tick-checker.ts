import type { Violation } from './checker';
import type { Event } from './history';
import type { Hold } from './holds';
import type { Job } from './jobs';

const MAX_ATTEMPTS = 3;
/** A run that begins this much later than the job's most punctual one was not started by its own firing. */
const LATE = 1500;

export interface TickCounts {
  run: number;
  /** Ticks that did not finish, of jobs with default options. */
  reported: number;
  /** Those without a report, where a replica was killed at a time when it may have been about to make it. */
  excused: number;
  /** Ticks of insistent jobs. */
  succeeded: number;
  madeUp: number;
}

interface TickVerdict {
  violations: Violation[];
  ticks: TickCounts;
}

type Report = Extract<Event, { type: 'reported' }>;

/** One due time of one job. */
interface Tick {
  job: string;
  due: number;
  runs: Hold[];
  reports: Report[];
  /** From the job's last run before this tick to its first run after it. */
  from: number;
  until: number;
}

export function checkTicks(history: readonly Event[], holdsByName: Map<string, Hold[]>): TickVerdict {
  const verdict: TickVerdict = { violations: [], ticks: { run: 0, reported: 0, excused: 0, succeeded: 0, madeUp: 0 } };
  const settled = history.find((event) => event.type === 'ticks settled');
  const jobs = history.find((event) => event.type === 'jobs')?.jobs ?? [];
  const kills = history.filter((event) => event.type === 'killed');
  const reports = history.filter((event) => event.type === 'reported');
  for (const job of jobs) {
    const runs = (holdsByName.get(job.name) ?? []).filter(({ tick }) => tick !== undefined);
    const ticks = ticksOf(
      job,
      runs,
      reports.filter((report) => report.job === job.name),
    );
    // Due times are on the wall clock, and the history is not.
    const leastLag = runs.reduce((least, { beganAt, tick }) => Math.min(least, beganAt - tick!), Infinity);
    for (const tick of ticks) {
      if (tick.runs.length > 0) verdict.ticks.run++;
      if (tick.runs.length > (job.isInsistent ? MAX_ATTEMPTS : 1)) {
        fail(verdict, tick, `was run by ${tick.runs.map(({ by }) => by).join(' and ')}`);
      }
      if (!settled || tick.due > settled.until - job.period) continue;
      if (job.isInsistent) checkSuccess(tick, leastLag, verdict);
      else checkReport(tick, kills, verdict);
    }
  }
  return verdict;
}

function checkReport(tick: Tick, kills: Extract<Event, { type: 'killed' }>[], verdict: TickVerdict): void {
  const [run] = tick.runs;
  if (run?.hasFinished) return;
  // A report that the tick was missed would not tell anyone of the work that it has half done.
  if (tick.reports.some(({ attempt }) => !run || attempt !== undefined)) verdict.ticks.reported++;
  else if (kills.some(({ at }) => at > (run?.stoppedAt ?? tick.from) && at < tick.until)) {
    verdict.ticks.excused++;
  } else fail(verdict, tick, `${run ? `was cut off in ${run.by}` : 'never ran'}, and nobody reported it`);
}

function checkSuccess(tick: Tick, leastLag: number, verdict: TickVerdict): void {
  const { runs, reports, due } = tick;
  if (runs.some(({ hasFinished }) => hasFinished)) {
    verdict.ticks.succeeded++;
    if (runs.length > 1 || runs[0]!.beganAt - due - leastLag > LATE) verdict.ticks.madeUp++;
  } else if (runs.length < MAX_ATTEMPTS && !reports.some(({ attempt }) => attempt === MAX_ATTEMPTS)) {
    fail(verdict, tick, `did not succeed, and was begun ${runs.length} times`);
  }
}

/** From the first that ran to the last. A job that has never run has missed nothing. */
function ticksOf({ name, period }: Job, runs: Hold[], reports: Report[]): Tick[] {
  const inOrder = runs.toSorted((a, b) => a.tick! - b.tick!);
  const ticks: Tick[] = [];
  for (let next = 0, due = inOrder[0]?.tick ?? 0; next < inOrder.length; due += period) {
    const first = next;
    while (next < inOrder.length && inOrder[next]!.tick! <= due) next++;
    ticks.push({
      job: name,
      due,
      runs: inOrder.slice(first, next),
      reports: reports.filter((report) => report.first <= due && due <= report.last),
      from: inOrder[Math.max(first - 1, 0)]!.beganAt,
      until: inOrder[Math.min(next, inOrder.length - 1)]!.beganAt,
    });
  }
  return ticks;
}

function fail({ violations }: TickVerdict, { job, due, runs, from, until }: Tick, what: string): void {
  const message = `tick ${due} of "${job}" ${what}`;
  violations.push({ check: 'tick', name: job, message, from, until: Math.max(until, runs.at(-1)?.beganAt ?? 0) });
}
