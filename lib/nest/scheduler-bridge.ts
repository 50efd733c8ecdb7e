// All that we know of the insides of @nestjs/schedule. It is an optional peer, so it is found by shape, never imported.
// Whatever does not look as expected fails the boot, because the alternative is every replica running every tick.
import type { DiscoveryService } from '@nestjs/core';
import { type CronJob, cronSchedule, intervalSchedule, isCronJob, type Schedule } from '../jobs/schedule';

export type Provider = ReturnType<DiscoveryService['getProviders']>[number];
export type Callback = (...args: unknown[]) => Promise<unknown>;

/** What the scheduler is about to mount for a `@Cron` or `@Interval` method. */
export interface Mounting {
  /** As given in the decorator. */
  readonly name: string | undefined;
  /** Calls the method, and logs what it throws. */
  readonly callback: Callback;
}

/** What the scheduler is to mount in its place. */
export interface Replacement {
  readonly name: string;
  readonly callback: Callback;
  /** Comes before the first call of `callback` has got as far as the lock. */
  onMounted(schedule: Schedule): void;
}

/** Returns `undefined` for a method that is to be left alone. */
export type Interceptor = (instance: object, key: string) => ((mounting: Mounting) => Replacement) | undefined;

interface Registry {
  addCronJob(name: string, job: CronJob): void;
  addInterval(name: string, timer: unknown): void;
  getCronJobs(): Map<string, CronJob>;
  doesExist(type: 'interval', name: string): boolean;
  getInterval(name: string): unknown;
}

type AddMethod = 'addCronJob' | 'addInterval';

interface Orchestrator {
  schedulerRegistry: Registry;
  addCron(callback: Callback, options: { name?: string }): void;
  addInterval(callback: Callback, period: number, name?: string): void;
  addTimeout(...args: unknown[]): void;
}

/** With `new`, so that Nest's record of it can be extended. */
type ExplorerClass = new (...args: unknown[]) => { lookupSchedulers(instance: object, key: string): unknown };

const SCHEDULER_TYPES: Record<string, 'cron' | 'timeout' | 'interval'> = { 1: 'cron', 2: 'timeout', 3: 'interval' };

/** Of several schedule decorators on one method, the scheduler heeds only the one that this names. */
export function schedulerTypeOf(method: object): 'cron' | 'timeout' | 'interval' | undefined {
  const type = Reflect.getMetadata('SCHEDULER_TYPE', method) as string | undefined;
  return type === undefined ? undefined : (SCHEDULER_TYPES[type] ?? surprise(`it has a scheduler type ${type}`));
}

export function surprise(what: string): never {
  throw new Error(`oncePerTick does not work with this version of @nestjs/schedule: ${what}`);
}

export function hasScheduler(providers: readonly Provider[]): boolean {
  return providers.some((provider) => isExplorer(provider) || provider.token === 'SCHEDULE_MODULE_OPTIONS');
}

/**
 * Lets the interceptor replace what the scheduler mounts. The order of `onModuleInit` hooks is not ours to choose, so
 * this must run earlier, while providers are being made.
 */
export function interceptMounting(providers: readonly Provider[], interceptor: Interceptor): void {
  for (const provider of providers.filter(isExplorer)) {
    class InterceptedExplorer extends (provider.metatype as ExplorerClass) {
      declare schedulerOrchestrator: Orchestrator;

      override lookupSchedulers(instance: object, key: string): unknown {
        const replace = interceptor(instance, key);
        if (!replace) return super.lookupSchedulers(instance, key);
        const orchestrator = this.schedulerOrchestrator;
        this.schedulerOrchestrator = standInFor(orchestrator, replace);
        try {
          return super.lookupSchedulers(instance, key);
        } finally {
          this.schedulerOrchestrator = orchestrator;
        }
      }
    }
    // Nest may or may not have constructed it by now.
    provider.metatype = InterceptedExplorer;
    if (provider.instance) Object.setPrototypeOf(provider.instance, InterceptedExplorer.prototype);
  }
}

/** Calls back with each `CronJob` that is in a registry, or is added to one later. */
export function onCronJob(
  providers: readonly Provider[],
  listener: (job: CronJob, isRegistered: () => boolean) => void,
): void {
  for (const registry of new Set(providers.filter(isRegistry).map(({ instance }) => instance as Registry))) {
    const announce = (name: string, job: CronJob): void =>
      listener(job, () => registry.getCronJobs().get(name) === job);
    for (const [name, job] of registry.getCronJobs()) announce(name, job);
    after(registry, 'addCronJob', announce);
  }
}

/** `cron` has no public way to these. Without them, a job would not catch up until it has fired once. */
export function callbacksOf(job: CronJob): object[] {
  const { _callbacks: callbacks } = job as { _callbacks?: unknown };
  return Array.isArray(callbacks) ? (callbacks as object[]) : surprise('its CronJob has changed');
}

function standInFor(
  orchestrator: Orchestrator | undefined,
  replace: (mounting: Mounting) => Replacement,
): Orchestrator {
  if (!orchestrator || !isRegistryShaped(orchestrator.schedulerRegistry)) surprise('its orchestrator has changed');
  const registry = orchestrator.schedulerRegistry;
  const standIn: Omit<Orchestrator, 'schedulerRegistry'> = {
    addCron(callback, options) {
      const replacement = replace({ name: options.name, callback });
      const { name } = replacement;
      onMount(registry, 'addCronJob', name, (job) => {
        if (!isCronJob(job)) surprise('its CronJob has changed');
        // Of the scheduler's own job, so that a setTime() applies.
        replacement.onMounted(cronSchedule(job, () => registry.getCronJobs().get(name) === job));
      });
      orchestrator.addCron(replacement.callback, { ...options, name });
    },
    addInterval(callback, period, given) {
      const replacement = replace({ name: given, callback });
      const { name } = replacement;
      onMount(registry, 'addInterval', name, (timer) => {
        const isRegistered = (): boolean =>
          registry.doesExist('interval', name) && registry.getInterval(name) === timer;
        replacement.onMounted(intervalSchedule(period, timer, isRegistered));
      });
      orchestrator.addInterval(replacement.callback, period, name);
    },
    addTimeout: (...args) => orchestrator.addTimeout(...args),
  };
  return new Proxy(standIn as Orchestrator, {
    get: (target, key) => Reflect.get(target, key) ?? surprise(`its explorer uses ${String(key)}`),
  });
}

/** Only for the first that is added under the name. A later one is the application's own, and fires no ticks. */
function onMount(registry: Registry, key: AddMethod, name: string, listener: (mounted: unknown) => void): void {
  let isMounted = false;
  after(registry, key, (added, mounted) => {
    if (added !== name || isMounted) return;
    isMounted = true;
    listener(mounted);
  });
}

function after(registry: Registry, key: AddMethod, listener: Registry['addCronJob']): void {
  const add = registry[key].bind(registry);
  registry[key] = (name: string, job: unknown) => {
    add(name, job as CronJob);
    listener(name, job as CronJob);
  };
}

function isExplorer({ metatype }: Provider): boolean {
  return typeof metatype === 'function' && 'lookupSchedulers' in Object(metatype.prototype);
}

function isRegistry({ metatype, instance }: Provider): boolean {
  return typeof metatype === 'function' && isRegistryShaped(metatype.prototype) && instance instanceof metatype;
}

function isRegistryShaped(value: unknown): boolean {
  return ['addCronJob', 'addInterval', 'getCronJobs', 'doesExist', 'getInterval'].every((key) => key in Object(value));
}
