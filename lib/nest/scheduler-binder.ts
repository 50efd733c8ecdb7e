import { Inject, Injectable, type OnApplicationBootstrap, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { RunTimeJob } from '../jobs/run-time-job';
import { ZookeeperLockService } from '../zookeeper-lock.service';
import { checkIdentities, DeclaredJob, labelOf } from './declared-job';
import { type LockedMethod, lockedMethodsOf } from './locked-methods';
import {
  callbacksOf,
  hasScheduler,
  interceptMounting,
  type Mounting,
  onCronJob,
  type Provider,
  type Replacement,
  schedulerTypeOf,
  surprise,
} from './scheduler-bridge';
import { encloseWrappers } from './wrappers';

const boundServices = new WeakSet<ZookeeperLockService>();

/** Makes locked `@Cron` and `@Interval` methods run once per tick, and fails the boot where one could not. */
@Injectable()
export class SchedulerBinder implements OnModuleInit, OnApplicationBootstrap {
  private readonly jobs: DeclaredJob[] = [];
  /** The objects at whose methods the scheduler has looked. */
  private readonly explored = new Set<unknown>();
  /** Not those of lazy modules, which the scheduler never sees. */
  private readonly providers: Provider[];

  constructor(
    @Inject(DiscoveryService) discovery: DiscoveryService,
    @Inject(ZookeeperLockService) private readonly service: ZookeeperLockService,
  ) {
    // The testing module and a second forRoot each bring a binder, and two would wrap each job twice.
    this.providers = boundServices.has(service) ? [] : [...discovery.getProviders(), ...discovery.getControllers()];
    boundServices.add(service);
    interceptMounting(this.providers, (instance, key) => {
      this.explored.add(instance);
      // The scheduler keeps the method as it is now, with whatever an earlier module has wrapped around it.
      encloseWrappers(instance);
      const method = tickTakerOf(instance, key);
      return method && ((mounting) => this.declare(instance, method, mounting));
    });
  }

  onModuleInit(): void {
    for (const { instance } of this.providers) {
      for (const method of lockedMethodsOf(instance)) checkMethod(instance as object, method);
    }
    onCronJob(this.providers, (job, isRegistered) => {
      if (!this.service.jobServices.hasRunTimeJobs) return;
      for (const callback of callbacksOf(job)) RunTimeJob.of(callback)?.attach(job, isRegistered);
    });
  }

  onApplicationBootstrap(): void {
    checkIdentities(this.jobs, this.providers);
    if (!hasScheduler(this.providers)) return;
    for (const provider of this.providers) {
      const instance = provider.instance as object;
      if (this.explored.has(instance) || !provider.isDependencyTreeStatic()) continue;
      for (const { key, options } of lockedMethodsOf(instance)) {
        // A scheduler that has looked nowhere may have changed its metadata too, so any method could be a job.
        const mayBeJob = options.oncePerTick !== false && (this.explored.size === 0 || isTicking(instance, key));
        if (mayBeJob) surprise(`it did not look for ${labelOf(instance, key)} where we expect it to`);
      }
    }
  }

  private declare(instance: object, method: LockedMethod, mounting: Mounting): Replacement {
    if (!isTicking(instance, method.key))
      surprise(`it runs ${labelOf(instance, method.key)} by metadata unknown to us`);
    const job = new DeclaredJob(instance, method, mounting, this.service);
    const namesakes = this.jobs.filter(({ name }) => name === job.name).length;
    this.jobs.push(job);
    // The registry needs a name that we know, and that is unique.
    const name = mounting.name || (namesakes === 0 ? job.name : `${job.name} (${namesakes + 1})`);
    return { name, callback: job.onTick, onMounted: (schedule) => job.onMounted(schedule) };
  }
}

/** Of several locks on one method, the first that a call meets. */
function tickTakerOf(instance: object, key: string): LockedMethod | undefined {
  return lockedMethodsOf(instance)
    .filter((method) => method.key === key && method.options.oncePerTick !== false)
    .at(-1);
}

function isTicking(instance: object, key: string | symbol): boolean {
  const type = schedulerTypeOf(Reflect.get(instance, key) as object);
  return type === 'cron' || type === 'interval';
}

function checkMethod(instance: object, { key, options, returnsObservable }: LockedMethod): void {
  const label = labelOf(instance, key);
  if (returnsObservable && schedulerTypeOf(Reflect.get(instance, key) as object)) {
    const advice = 'Make it async, and await lastValueFrom(…)';
    throw new Error(`${label} returns an Observable, to which no scheduler subscribes. ${advice}`);
  }
  const demand = (['oncePerTick', 'catchUp', 'rerunIfInterrupted'] as const).find((option) => options[option]);
  if (options.oncePerTick === false) {
    if (demand) throw new Error(`${label} has ${demand}, which does not work with oncePerTick: false`);
  } else if (!isTicking(instance, key)) {
    if (demand) throw new Error(`${label} has ${demand}, but neither @Cron nor @Interval`);
  } else if (options.shared || options.permits !== undefined) {
    throw new Error(`${label}: "shared" and "permits" need oncePerTick: false on a scheduled job`);
  }
}
