import { isDeepStrictEqual } from 'node:util';
import { describeLock } from '../errors';
import type { Purpose } from '../jobs/definition';
import { Job } from '../jobs/job';
import type { Schedule } from '../jobs/schedule';
import { type Call, nameOf } from '../lock/call';
import { toCall } from '../runtime/settings';
import type { ZookeeperLockService } from '../zookeeper-lock.service';
import type { LockedMethod } from './locked-methods';
import { type Callback, type Mounting, type Provider, surprise } from './scheduler-bridge';
import { Tick } from './ticks';

/** A locked `@Cron` or `@Interval` method of one object, as one scheduler has mounted it. */
export class DeclaredJob {
  readonly name: string;
  private readonly job: Job;
  private schedule?: Schedule;

  constructor(
    readonly instance: object,
    private readonly method: LockedMethod,
    private readonly mounting: Mounting,
    private readonly service: ZookeeperLockService,
  ) {
    this.name = mounting.name || labelOf(instance, method.key);
    const makeUp = (): Promise<unknown> => this.callMethod('makeUp', []);
    this.job = new Job(service.jobServices, { name: this.name, isDeclared: true, options: method.options, makeUp });
  }

  readonly onTick: Callback = (...args) => this.callMethod('tick', args);

  onMounted(schedule: Schedule): void {
    this.schedule = schedule;
    const call = this.callAhead();
    if (call) this.job.follow(schedule, call);
  }

  /** The lock that a tick will take. `undefined` if that depends on what a wrapper passes to the method. */
  callAhead(): Call | undefined {
    const { name, options } = this.method;
    try {
      const names: unknown = typeof name === 'function' ? Reflect.apply(name, this.instance, []) : name;
      const { rootPath, fair } = options;
      return toCall(this.service.runtime.settings, names, { rootPath, fair });
    } catch {
      return undefined;
    }
  }

  /** Through its wrappers, as the scheduler would. The method's lock finds the `Tick`, and leaves the rest to the job. */
  private callMethod(purpose: Purpose, args: unknown[]): Promise<unknown> {
    const tick = new Tick(this.instance.constructor, this.method.key, async (call, work) => {
      // With runOnInit, the first tick comes just before the job is in the registry.
      if (!this.schedule) await Promise.resolve();
      const schedule = this.schedule ?? surprise('a job fired that is not in its registry');
      return this.job.fire(purpose, schedule, call, work);
    });
    return tick.during(() => this.mounting.callback(...args));
  }
}

export function labelOf(instance: object, key: string | symbol): string {
  return `${instance.constructor.name}.${String(key)}`;
}

/** Jobs with one name and the same locks share their ticks. That is right only if they do the same work. */
export function checkIdentities(jobs: readonly DeclaredJob[], providers: readonly Provider[]): void {
  const owners = new Map<string, object>();
  const providerOf = (instance: object): Provider | undefined =>
    providers.find((provider) => provider.instance === instance && !provider.isAlias);
  for (const job of jobs) {
    const call = job.callAhead();
    if (!call) continue;
    const identity = JSON.stringify([job.name, call.root, call.names]);
    const owner = owners.get(identity) ?? job.instance;
    owners.set(identity, owner);
    if (owner === job.instance || areAlike(providerOf(owner), providerOf(job.instance))) continue;
    throw new Error(
      `Two scheduled jobs are called ${job.name} and take ${describeLock(nameOf(call))}, so each tick would run on ` +
        'only one of them. Give each a lock name of its own, as in @DistributedLock(function (this: Job) { return ' +
        '`job:${this.region}`; }), or a name of its own in @Cron or @Interval. If they are one job, provide it once.',
    );
  }
}

/** Whether Nest made both from the same class and the same ingredients, as it does for a provider listed twice. */
function areAlike(one: Provider | undefined, other: Provider | undefined, met = new Set<Provider>()): boolean {
  if (!one || !other) return one === other;
  if (one.instance === other.instance || met.has(one)) return true;
  if (!isConstructed(one) || !isConstructed(other)) {
    // Equal settings are alike. Equal objects with jobs may differ in what is private to them.
    return met.size > 0 && isDeepStrictEqual(one.instance, other.instance);
  }
  met.add(one);
  const ours = dependenciesOf(one);
  const theirs = dependenciesOf(other);
  if (one.metatype !== other.metatype || ours.length !== theirs.length) return false;
  return ours.every((dependency, index) => areAlike(dependency, theirs[index], met));
}

function isConstructed(provider: Provider): boolean {
  return !provider.isFactory && typeof provider.metatype === 'function';
}

function dependenciesOf(provider: Provider): (Provider | undefined)[] {
  const properties = [...(provider.getPropertiesMetadata() ?? [])].sort((a, b) =>
    String(a.key).localeCompare(String(b.key)),
  );
  return [...(provider.getCtorMetadata() ?? []), ...properties.map(({ wrapper }) => wrapper)];
}
