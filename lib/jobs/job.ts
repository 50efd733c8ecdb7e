import type { Call } from '../lock/call';
import type { Lock } from '../lock/lock';
import type { JobContext, JobDefinition, Purpose } from './definition';
import { Firing } from './firing';
import type { JobServices } from './job-services';
import { JobReporter } from './job-reporter';
import { RecordStore } from './record-store';
import { Monitor } from './monitor';
import type { Schedule } from './schedule';

/** One scheduled job in this process. Its firings run ticks, and its monitor looks out for those that nobody finishes. */
export class Job implements JobContext {
  readonly reporter: JobReporter;
  private readonly monitor = new Monitor(this, () => this.waitingTick?.age);
  private readonly firings = new Set<Firing>();

  constructor(
    readonly services: JobServices,
    readonly definition: JobDefinition,
  ) {
    this.reporter = new JobReporter(services, definition.name);
    if (definition.isDeclared) services.declared.add(this.monitor);
    else services.hasRunTimeJobs = true;
  }

  /** The firing whose tick is on its way to the lock. */
  private get waitingTick(): Firing | undefined {
    return [...this.firings].find((firing) => firing.isWaitingTick);
  }

  /** Starts to look out for the job, ahead of its first firing. */
  follow(schedule: Schedule, call: Call): void {
    this.monitor.follow(schedule, this.storeFor(call));
  }

  /** Runs the work or skips it. Rejects only with what the work of a tick threw, or with the loss of its lock. */
  async fire(purpose: Purpose, schedule: Schedule, call: Call, work: (lock: Lock) => unknown): Promise<void> {
    const store = this.storeFor(call);
    const firing = new Firing(this, purpose, schedule, store, work);
    const earlier = purpose === 'tick' ? this.waitingTick : undefined;
    this.monitor.follow(schedule, store);
    if (earlier) return firing.giveWayTo(earlier);
    this.firings.add(firing);
    try {
      await firing.fire();
    } finally {
      this.firings.delete(firing);
      this.monitor.onFired(purpose);
    }
  }

  private storeFor(call: Call): RecordStore {
    return new RecordStore(this.definition.name, call, this.definition.isDeclared);
  }
}
