import type { Violation } from './checker';
import { type Event } from './history';
import type { Hold } from './holds';
import type { Job } from './jobs';

const MAX_ATTEMPTS = 3;
/** A first attempt that begins this late was hardly started by the tick's own firing. */
const LATE = 2000;
const ON_TIME = 1000;
/** The library has five once a replica is able to, and these need not be in a row. */
const SECONDS_TO_CATCH_UP = 7;
/** A replica whose link breaks this often within one period keeps its session, but can hardly release a lock. */
const CUTS_THAT_PIN_A_LOCK = 8;
/** A firing reaches the lock, and a record gets its time, a little after the due time. */
const FIRING_DELAY = 50;

export interface TickVerdict {
  violations: Violation[];
  ticks: {
    run: number;
    /** Ticks that did not finish, of jobs with default options. */
    reported: number;
    /** Those without a report, where a replica was killed at a time when it may have been about to make it. */
    excused: number;
    /** From here on, ticks of insistent jobs. */
    succeeded: number;
    madeUp: number;
    exhausted: number;
    superseded: number;
  };
}

type EventOf<Type extends Event['type']> = Event & { type: Type };

/** One due time of one job. */
interface Tick {
  job: Job;
  /** By the wall clock, and by that of the history. */
  due: number;
  dueAt: number;
  runs: Hold[];
  /** From the job's last run before this tick to its first run after it. */
  from: number;
  until: number;
}

export function checkTicks(history: readonly Event[], holdsByName: Map<string, Hold[]>): TickVerdict {
  const plan = history.find((event) => event.type === 'jobs');
  const clockOffset = plan ? plan.at - plan.wallClock : 0;
  const checker = new TickChecker(history, clockOffset);
  const settledUntil = history.find((event) => event.type === 'ticks settled')?.until ?? -Infinity;
  for (const job of plan?.jobs ?? []) {
    for (const tick of ticksOf(job, holdsByName.get(job.name) ?? [], clockOffset)) {
      checker.checkRepeats(tick);
      if (tick.due > settledUntil - job.period) continue;
      if (job.isInsistent) checker.checkSuccess(tick);
      else checker.checkReport(tick);
    }
  }
  return checker.verdict;
}

class TickChecker {
  readonly verdict: TickVerdict = {
    violations: [],
    ticks: { run: 0, reported: 0, excused: 0, succeeded: 0, madeUp: 0, exhausted: 0, superseded: 0 },
  };
  private readonly kills: EventOf<'killed'>[];
  private readonly reports: EventOf<'reported'>[];
  private readonly skips: EventOf<'skipped'>[];
  private readonly releases: EventOf<'job released'>[];
  private readonly cuts: EventOf<'connection'>[];
  /** The due times at which some job began on time, which shows that the cluster was able to. */
  private readonly punctual: number[];

  constructor(history: readonly Event[], clockOffset: number) {
    this.kills = history.filter((event) => event.type === 'killed');
    this.reports = history.filter((event) => event.type === 'reported');
    this.skips = history.filter((event) => event.type === 'skipped');
    this.releases = history.filter((event) => event.type === 'job released');
    this.cuts = history.filter((event) => event.type === 'connection').filter(({ state }) => state === 'disconnected');
    const punctual = history
      .filter((event) => event.type === 'tick')
      .filter(({ at, tick }) => at - clockOffset - tick < ON_TIME);
    this.punctual = [...new Set(punctual.map(({ tick }) => tick))];
  }

  checkRepeats(tick: Tick): void {
    const { job, runs } = tick;
    if (runs.length > 0) this.verdict.ticks.run++;
    if (runs.length > (job.isInsistent ? MAX_ATTEMPTS : 1))
      this.fail(tick, `was run by ${runs.map(({ by }) => by).join(' and ')}`);
  }

  checkReport(tick: Tick): void {
    const [run] = tick.runs;
    if (run?.hasFinished) return;
    const reports = this.reportsOf(tick);
    // A report that the tick was missed would not tell anyone of the work that it has half done.
    const isReported = run ? reports.some(({ attempt }) => attempt) : reports.length > 0 || this.wasSkippedForRun(tick);
    if (isReported) this.verdict.ticks.reported++;
    else if (this.kills.some(({ at }) => at > (run?.stoppedAt ?? tick.from) && at < tick.until))
      this.verdict.ticks.excused++;
    else this.fail(tick, `${run ? `was cut off in ${run.by}` : 'never ran'}, and nobody reported it`);
  }

  checkSuccess(tick: Tick): void {
    const { runs, dueAt } = tick;
    const { ticks } = this.verdict;
    if (runs.some(({ hasFinished }) => hasFinished)) {
      ticks.succeeded++;
      if (runs.length > 1 || runs[0]!.beganAt - dueAt > LATE) ticks.madeUp++;
    } else if (runs.length >= MAX_ATTEMPTS || this.reportsOf(tick).some(({ attempt }) => attempt === MAX_ATTEMPTS)) {
      ticks.exhausted++;
    } else if (runs.length === 0 && (!this.couldBeCaughtUp(tick) || this.wasLockPinned(tick))) ticks.superseded++;
    else this.fail(tick, `did not succeed, and was begun ${runs.length} times`);
  }

  private reportsOf({ job, due }: Tick): EventOf<'reported'>[] {
    return this.reports.filter((report) => report.job === job.name && report.first <= due && due <= report.last);
  }

  private wasSkippedForRun({ job: { name }, due, dueAt }: Tick): boolean {
    return (
      this.skips.some(({ job, tick }) => job === name && tick === due) &&
      this.releases.some(({ job, since, at }) => job === name && since < dueAt + FIRING_DELAY && dueAt < at)
    );
  }

  /** Others found the job's lock taken, while some replica's link was being cut again and again. */
  private wasLockPinned({ job, due, dueAt }: Tick): boolean {
    const cuts = this.cuts.filter(({ at }) => at > dueAt && at < dueAt + job.period);
    return (
      this.skips.some((skip) => skip.job === job.name && skip.tick === due && skip.cause === 'lockTaken') &&
      cuts.some(({ by }) => cuts.filter((cut) => cut.by === by).length >= CUTS_THAT_PIN_A_LOCK)
    );
  }

  private couldBeCaughtUp({ job, due }: Tick): boolean {
    return this.punctual.filter((time) => time > due && time < due + job.period).length >= SECONDS_TO_CATCH_UP;
  }

  private fail({ job, due, runs, from, until }: Tick, what: string): void {
    const message = `tick ${due} of "${job.name}" ${what}`;
    this.verdict.violations.push({
      check: 'tick',
      name: job.name,
      message,
      from,
      until: Math.max(until, runs.at(-1)?.beganAt ?? 0),
    });
  }
}

/** From the first that ran to the last. A job that has never run has missed nothing. */
function ticksOf(job: Job, holds: Hold[], clockOffset: number): Tick[] {
  const runs = holds.filter(({ tick }) => tick !== undefined).sort((a, b) => a.tick! - b.tick!);
  const ticks: Tick[] = [];
  for (let next = 0, due = runs[0]?.tick ?? 0; next < runs.length; due += job.period) {
    const first = next;
    while (next < runs.length && runs[next]!.tick! <= due) next++;
    ticks.push({
      job,
      due,
      dueAt: due + clockOffset,
      runs: runs.slice(first, next),
      // An earlier tick may run late, after this one was due.
      from: Math.min(runs[Math.max(first - 1, 0)]!.beganAt, due + clockOffset),
      until: runs[Math.min(next, runs.length - 1)]!.beganAt,
    });
  }
  return ticks;
}
