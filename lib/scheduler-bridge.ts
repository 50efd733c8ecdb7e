// Connects locked methods to @nestjs/schedule, which is an optional peer and so is found by shape, never imported.
import { randomUUID } from 'node:crypto';
import { copyMetadata, lockedMethodsOf, ticks } from './locked-methods';
import { OncePerTick } from './schedule/once-per-tick';
import { cronTimetable, intervalTimetable, type Timetable } from './schedule/timetable';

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

/**
 * Makes the scheduler, and nobody else, call each once-per-tick method through an entry that marks the call as a tick.
 * It must run before the scheduler's `onModuleInit`.
 */
export function markTicks(instances: readonly object[]): void {
  const jobs = new Map<object, Map<string | symbol, string>>();
  const classes = new Map<string, unknown>();
  for (const instance of instances) {
    for (const key of scheduledKeysOf(instance)) {
      const method = Reflect.get(instance, key) as Method;
      const job = (Reflect.getMetadata(SCHEDULER_NAME, method) as string | undefined) || labelOf(instance, key);
      if ((classes.get(job) ?? instance.constructor) !== instance.constructor) {
        throw new Error(`Two scheduled jobs are called ${job}. Give one a name in its @Cron or @Interval.`);
      }
      classes.set(job, instance.constructor);
      jobs.set(instance, (jobs.get(instance) ?? new Map<string | symbol, string>()).set(key, job));
    }
  }

  const registry = instances.find((instance) => hasMethod<Registry>(instance, 'getCronJob'));
  const explorers = instances.filter((instance) => hasMethod<Explorer>(instance, 'lookupSchedulers'));
  if (!registry || jobs.size === 0) return;
  if (explorers.length === 0) throw new Error('oncePerTick does not work with this version of @nestjs/schedule');
  for (const explorer of explorers) {
    const lookUp = explorer.lookupSchedulers.bind(explorer);
    explorer.lookupSchedulers = (instance, key) => {
      const job = jobs.get(instance)?.get(key);
      return lookUp(job === undefined ? instance : { [key]: tickEntry(instance, key, job, registry) }, key);
    };
  }
}

function scheduledKeysOf(instance: object): (string | symbol)[] {
  const keys: (string | symbol)[] = [];
  for (const { key, oncePerTick, isExclusive } of lockedMethodsOf(instance)) {
    if (oncePerTick === false) continue;
    const method = Reflect.get(instance, key) as Method;
    if (!Reflect.hasMetadata(CRON_OPTIONS, method) && !Reflect.hasMetadata(INTERVAL_OPTIONS, method)) {
      if (oncePerTick) throw new Error(`${labelOf(instance, key)} has oncePerTick, but neither @Cron nor @Interval`);
    } else if (isExclusive) keys.push(key);
    else
      throw new Error(`${labelOf(instance, key)}: "shared" and "permits" need oncePerTick: false on a scheduled job`);
  }
  return keys;
}

function tickEntry(instance: object, key: string, name: string, registry: Registry): Method {
  const method = Reflect.get(instance, key) as Method;
  const entry = copyMetadata(method, (...args: unknown[]) =>
    ticks.run({ instance, key, job }, () => method.apply(instance, args)),
  );
  const job = new OncePerTick(name, timetableOf(entry, registry));
  return entry;
}

function timetableOf(entry: Method, registry: Registry): Timetable {
  const cron = Reflect.getMetadata(CRON_OPTIONS, entry) as { name?: string } | undefined;
  if (!cron) return intervalTimetable((Reflect.getMetadata(INTERVAL_OPTIONS, entry) as { timeout: number }).timeout);

  // With a name that we know, we can ask the scheduler's own job, which also follows a later setTime().
  const name = cron.name || randomUUID();
  Reflect.defineMetadata(CRON_OPTIONS, { ...cron, name }, entry);
  let cronJob: { cronTime: CronTime } | undefined;
  return cronTimetable((time) => {
    const { cronTime } = (cronJob ??= registry.getCronJob(name));
    if (cronTime.realDate) return time < cronTime.source.toMillis() ? cronTime.source.toMillis() : Infinity;
    return cronTime.getNextDateFrom(new Date(time), cronTime.sendAt().zoneName).toMillis();
  });
}

function labelOf(instance: object, key: string | symbol): string {
  return `${instance.constructor.name}.${String(key)}`;
}

function hasMethod<T>(instance: object, name: keyof T): instance is T & object {
  // On the prototype: some providers are proxies that answer to every property.
  const prototype = Object.getPrototypeOf(instance) as T | null;
  return prototype !== null && Object.hasOwn(prototype as object, name);
}
