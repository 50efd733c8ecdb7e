// The `cron` package comes with @nestjs/schedule, which is an optional peer. So it is known by shape, never imported.
import { cronTimetable, intervalTimetable, type Timetable } from './timetable';

/** What fires a job in this process. Both answers change as the application stops it, or gives it a new time. */
export interface Schedule {
  timetable(): Timetable;
  /** A `paused` schedule may be started later. */
  state(): 'active' | 'paused' | 'removed';
}

interface CronTime {
  realDate: boolean;
  source: string | { toMillis(): number };
  timeZone?: string;
  utcOffset?: number;
  sendAt(): { zoneName: string };
  getNextDateFrom(start: Date, zone: string): { toMillis(): number };
}

export interface CronJob {
  cronTime: CronTime;
  isActive: boolean;
  lastDate(): Date | null;
}

const HOUR = 3_600_000;
const MAX_KNOWN_TIMETABLES = 20_000;
const MAX_KNOWN_DUE_TIMES = 16;
/**
 * By timetable: due times, each with the earliest time known to lead to it. `cron` takes milliseconds for each answer,
 * and tenants' jobs all ask the same.
 */
const knownDueTimes = new Map<string, { from: number; due: number }[]>();

export function isCronJob(value: unknown): value is CronJob {
  const job = value as Partial<CronJob> | undefined;
  return typeof job?.cronTime?.getNextDateFrom === 'function' && typeof job.isActive === 'boolean';
}

export function cronSchedule(job: CronJob, isRegistered: () => boolean): Schedule {
  return {
    timetable: () => timetableOf(job.cronTime),
    state() {
      if (job.isActive) return 'active';
      if (!isRegistered()) return 'removed';
      // A job for one date stops as it fires, and its run may yet need repeating.
      return job.cronTime.realDate && job.lastDate() ? 'active' : 'paused';
    },
  };
}

export function intervalSchedule(period: number, timer: unknown, isRegistered: () => boolean): Schedule {
  // As setInterval takes it, which may be given the text of an environment variable.
  const timetable = intervalTimetable(Math.max(Number(period) || 1, 1));
  // The registry still lists a timer after clearInterval(), and only Node's own flag tells of that.
  const isCleared = (): boolean => (timer as { _destroyed?: boolean })._destroyed === true;
  return { timetable: () => timetable, state: () => (isRegistered() && !isCleared() ? 'active' : 'removed') };
}

function timetableOf(cronTime: CronTime): Timetable {
  const { source } = cronTime;
  if (typeof source !== 'string') {
    const date = source.toMillis();
    return cronTimetable(`at ${date}`, (time) => (time < date ? date : Infinity));
  }
  const text = `${source} ${cronTime.timeZone ?? cronTime.utcOffset}`;
  return cronTimetable(text, (time) => {
    const known = knownDueTimes.get(text) ?? [];
    const found = known.find(({ from, due }) => from <= time && time < due);
    if (found) return found.due;
    const from = Math.floor(time / 1000) * 1000;
    const due = askCron(cronTime, from);
    if (knownDueTimes.size >= MAX_KNOWN_TIMETABLES) knownDueTimes.clear();
    knownDueTimes.set(text, [...known.filter((other) => other.due !== due), { from, due }].slice(-MAX_KNOWN_DUE_TIMES));
    return due;
  });
}

function askCron(cronTime: CronTime, time: number): number {
  const due = cronTime.getNextDateFrom(new Date(time), cronTime.timeZone ?? cronTime.sendAt().zoneName).toMillis();
  // Asked in summer about the hour that repeats when summer time ends, it answers with the first of the two.
  return due > time ? due : Math.max(due + HOUR, time + 1000);
}
