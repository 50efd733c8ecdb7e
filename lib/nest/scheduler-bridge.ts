// Connects locked methods to @nestjs/schedule, which is an optional peer and so is found by shape, never imported.
import { randomUUID } from 'node:crypto';
import { copyMetadata, lockedMethodsOf } from './locked-methods';
import { ticks } from './ticks';
import { OncePerTick } from '../jobs/once-per-tick';
import { cronTimetable, intervalTimetable, type Timetable } from '../jobs/timetable';

type Method = (...args: unknown[]) => unknown;

interface Explorer {
  lookupSchedulers(instance: object, key: string): unknown;
}

interface CronTime {
  realDate: boolean;
  source: { toMillis(): number };
  sendAt(): { zoneName: string };
  getNextDateFrom(start: Date, zone: string): { toMillis(): number };
}

interface Registry {
  getCronJob(name: string): { cronTime: CronTime };
}

const CRON_OPTIONS = 'SCHEDULE_CRON_OPTIONS';
const INTERVAL_OPTIONS = 'SCHEDULE_INTERVAL_OPTIONS';
const SCHEDULER_NAME = 'SCHEDULER_NAME';
const SCHEDULER_TYPE = 'SCHEDULER_TYPE';

/** The part of Nest's record of a provider that we use. */
export interface ProviderRecord {
  metatype: unknown;
  instance: unknown;
}

/**
 * Makes the scheduler, and nobody else, call each once-per-tick method through an entry that marks the call as a tick.
 * The order of `onModuleInit` hooks is not ours to choose, so this must run earlier, while providers are being made.
 */
export function markTicks(providers: readonly ProviderRecord[]): void {
  const registry = providers.find(isRegistry);
  for (const provider of providers.filter(isExplorer)) {
    class MarkingExplorer extends (provider.metatype as new (...args: unknown[]) => Explorer) {
      override lookupSchedulers(instance: object, key: string): unknown {
        if (!scheduledKeysOf(instance).includes(key)) return super.lookupSchedulers(instance, key);
        const entry = tickEntry(instance, key, registry?.instance as Registry);
        return super.lookupSchedulers({ constructor: instance.constructor, [key]: entry }, key);
      }
    }
    // Nest may or may not have constructed it by now.
    provider.metatype = MarkingExplorer;
    if (provider.instance) Object.setPrototypeOf(provider.instance, MarkingExplorer.prototype);
  }
}

/** Fails the boot where a job could not run once per tick. */
export function checkJobs(providers: readonly ProviderRecord[]): void {
  const classes = new Map<string, unknown>();
  for (const instance of providers.map((provider) => provider.instance as object)) {
    for (const key of scheduledKeysOf(instance)) {
      const job = jobNameOf(instance, key);
      if ((classes.get(job) ?? instance.constructor) !== instance.constructor) {
        throw new Error(`Two scheduled jobs are called ${job}. Give one a name in its @Cron or @Interval.`);
      }
      classes.set(job, instance.constructor);
    }
  }
  if (classes.size > 0 && providers.some(isRegistry) && !providers.some(isExplorer)) {
    throw new Error('oncePerTick does not work with this version of @nestjs/schedule');
  }
}

function scheduledKeysOf(instance: object): (string | symbol)[] {
  const keys: (string | symbol)[] = [];
  for (const { key, options, returnsObservable } of lockedMethodsOf(instance)) {
    const { oncePerTick } = options;
    const isExclusive = !options.shared && options.permits === undefined;
    const method = Reflect.get(instance, key) as Method;
    if (returnsObservable && Reflect.hasMetadata(SCHEDULER_TYPE, method)) {
      const advice = 'Make it async, and await lastValueFrom(…)';
      throw new Error(`${labelOf(instance, key)} returns an Observable, to which no scheduler subscribes. ${advice}`);
    }
    if (oncePerTick === false) continue;
    if (!Reflect.hasMetadata(CRON_OPTIONS, method) && !Reflect.hasMetadata(INTERVAL_OPTIONS, method)) {
      if (oncePerTick) throw new Error(`${labelOf(instance, key)} has oncePerTick, but neither @Cron nor @Interval`);
    } else if (isExclusive) keys.push(key);
    else
      throw new Error(`${labelOf(instance, key)}: "shared" and "permits" need oncePerTick: false on a scheduled job`);
  }
  return keys;
}

function tickEntry(instance: object, key: string, registry: Registry): Method {
  const method = Reflect.get(instance, key) as Method;
  const jobName = jobNameOf(instance, key);
  let job: OncePerTick | undefined;
  const entry = copyMetadata(method, (...args: unknown[]) => {
    // The scheduler registers its jobs at bootstrap, and forgets them as soon as shutdown begins.
    job ??= new OncePerTick(jobName, timetableOf(entry, registry));
    return ticks.run({ type: instance.constructor, key, job }, () => method.apply(instance, args));
  });
  // With a name that we know, we can ask the scheduler's own job for its times, even after a setTime().
  const cron = Reflect.getMetadata(CRON_OPTIONS, entry) as { name?: string } | undefined;
  if (cron) {
    Reflect.defineMetadata(CRON_OPTIONS, { ...cron, name: cron.name || randomUUID() }, entry);
    // Tracers would otherwise show the random name.
    Reflect.defineMetadata(SCHEDULER_NAME, jobName, entry);
  }
  return entry;
}

function timetableOf(entry: Method, registry: Registry): Timetable {
  const cron = Reflect.getMetadata(CRON_OPTIONS, entry) as { name: string } | undefined;
  if (!cron) return intervalTimetable((Reflect.getMetadata(INTERVAL_OPTIONS, entry) as { timeout: number }).timeout);
  const cronJob = registry.getCronJob(cron.name);
  return cronTimetable((time) => {
    const { cronTime } = cronJob;
    if (cronTime.realDate) return time < cronTime.source.toMillis() ? cronTime.source.toMillis() : Infinity;
    return cronTime.getNextDateFrom(new Date(time), cronTime.sendAt().zoneName).toMillis();
  });
}

function labelOf(instance: object, key: string | symbol): string {
  return `${instance.constructor.name}.${String(key)}`;
}

function jobNameOf(instance: object, key: string | symbol): string {
  const given = Reflect.getMetadata(SCHEDULER_NAME, Reflect.get(instance, key) as Method) as string | undefined;
  return given || labelOf(instance, key);
}

function isExplorer({ metatype }: ProviderRecord): boolean {
  return typeof metatype === 'function' && 'lookupSchedulers' in Object(metatype.prototype);
}

function isRegistry({ metatype }: ProviderRecord): boolean {
  return typeof metatype === 'function' && metatype.name === 'SchedulerRegistry';
}
