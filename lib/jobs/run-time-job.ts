import { type Call, nameOf } from '../lock/call';
import type { Lock } from '../lock/lock';
import type { JobDefinition, Purpose } from './definition';
import { Job } from './job';
import type { JobServices } from './job-services';
import { type CronJob, cronSchedule, isCronJob, type Schedule } from './schedule';

const jobsByCallback = new WeakMap<object, RunTimeJob>();

/** A job that `ZookeeperLockService.oncePerTick` made. It learns its times from the `CronJob` that it is given to. */
export class RunTimeJob {
  /** Never rejects, because some versions of `cron` would leave that unhandled. */
  readonly onTick: () => Promise<void>;
  private readonly job: Job;
  private given?: { cronJob: CronJob; schedule: Schedule };

  static of(callback: object): RunTimeJob | undefined {
    return jobsByCallback.get(callback);
  }

  constructor(
    services: JobServices,
    private readonly call: Call,
    private readonly work: (lock: Lock) => unknown,
    options: JobDefinition['options'],
  ) {
    this.job = new Job(services, { name: nameOf(call), isDeclared: false, options, makeUp: () => this.fire('makeUp') });
    const onTick = (caller: unknown): Promise<void> => {
      if (isCronJob(caller) && caller !== this.given?.cronJob) this.attach(caller, () => false);
      return this.fire('tick');
    };
    this.onTick = function (this: unknown) {
      return onTick(this);
    };
    jobsByCallback.set(this.onTick, this);
  }

  attach(cronJob: CronJob, isRegistered: () => boolean): void {
    this.given = { cronJob, schedule: cronSchedule(cronJob, isRegistered) };
    this.job.follow(this.given.schedule, this.call);
  }

  private async fire(purpose: Purpose): Promise<void> {
    try {
      // With runOnInit, the first tick comes before the CronJob can have been added to the registry.
      if (!this.given) await Promise.resolve();
      if (!this.given) {
        throw new TypeError(
          'The function from oncePerTick() must itself be the onTick of a CronJob. If that has a context, add it to ' +
            'the SchedulerRegistry. The work was not run.',
        );
      }
      await this.job.fire(purpose, this.given.schedule, this.call, this.work);
    } catch (error) {
      this.job.reporter.failed(nameOf(this.call), error);
    }
  }
}
