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

const MAX_KNOWN_DUE_TIMES = 20_000;
/** By timetable and second. `cron` takes about a millisecond for each answer, and tenants' jobs all ask the same. */
const knownDueTimes = new Map<string, number>();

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

export function intervalSchedule(period: number, isRegistered: () => boolean): Schedule {
  // As setInterval takes it, which may be given the text of an environment variable.
  const timetable = intervalTimetable(Math.max(Number(period) || 1, 1));
  return { timetable: () => timetable, state: () => (isRegistered() ? 'active' : 'removed') };
}

function timetableOf(cronTime: CronTime): Timetable {
  const { source } = cronTime;
  if (typeof source !== 'string') {
    const date = source.toMillis();
    return cronTimetable(`at ${date}`, (time) => (time < date ? date : Infinity));
  }
  const text = `${source} ${cronTime.timeZone ?? cronTime.utcOffset}`;
  let zone: string | undefined;
  return cronTimetable(text, (time) => {
    const second = Math.floor(time / 1000) * 1000;
    const key = `${text} ${second}`;
    let due = knownDueTimes.get(key);
    if (due === undefined) {
      zone ??= cronTime.sendAt().zoneName;
      // In the hour that repeats when summer time ends, `cron` can answer with a time before the one it was given.
      due = Math.max(cronTime.getNextDateFrom(new Date(second), zone).toMillis(), second + 1000);
      if (knownDueTimes.size >= MAX_KNOWN_DUE_TIMES) knownDueTimes.clear();
      knownDueTimes.set(key, due);
    }
    return due;
  });
}
