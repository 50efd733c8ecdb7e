import { type Call, nameOf } from '../lock/call';
import type { Lock } from '../lock/lock';
import { Firing } from './firing';
import type { JobHost } from './job-host';
import { JobReporter } from './job-reporter';
import { Ledger } from './ledger';
import { Monitor } from './monitor';
import type { Schedule } from './schedule';

export interface JobDefinition {
  readonly name: string;
  /** Whether it is a decorated method, and not made at run time. */
  readonly isDeclared: boolean;
  readonly options: { waitTimeout?: number; catchUp?: boolean; rerunIfInterrupted?: boolean };
  /** Leads to `fire('makeUp', …)`, by the same way as a tick leads to `fire('tick', …)`. */
  makeUp(): Promise<unknown>;
}

/** A `makeUp` runs what the options say is owed, if anything still is: a rerun, or else the latest tick. */
export type Purpose = 'tick' | 'makeUp';

/** One scheduled job in this process. Its firings run ticks, and its monitor looks out for those that nobody finishes. */
export class Job {
  readonly reporter: JobReporter;
  private readonly monitor = new Monitor(this);
  private readonly firings = new Set<Firing>();

  constructor(
    readonly host: JobHost,
    readonly definition: JobDefinition,
  ) {
    this.reporter = new JobReporter(host, definition.name);
    if (definition.isDeclared) host.declared.add(this.monitor);
  }

  /** The firing whose tick is on its way to the lock. */
  get waitingTick(): Firing | undefined {
    return [...this.firings].find((firing) => firing.isWaitingTick);
  }

  /** Starts to look out for the job, ahead of its first firing. */
  follow(schedule: Schedule, call: Call): void {
    this.monitor.follow(schedule, this.ledgerFor(call));
  }

  /** Runs the work or skips it. Rejects only with what the work of a tick threw, or with the loss of its lock. */
  async fire(purpose: Purpose, schedule: Schedule, call: Call, work: (lock: Lock) => unknown): Promise<void> {
    const ledger = this.ledgerFor(call);
    const firing = new Firing(this, purpose, schedule, ledger, work);
    const earlier = purpose === 'tick' ? this.waitingTick : undefined;
    if (earlier) return firing.giveWayTo(earlier);
    this.firings.add(firing);
    this.monitor.follow(schedule, ledger);
    try {
      await firing.fire();
    } finally {
      this.firings.delete(firing);
      this.monitor.onFired(purpose);
    }
  }

  /** For a caller that has no scheduler to log for it. */
  logFailure(call: Call, error: unknown): void {
    this.reporter.error(nameOf(call), 'a run failed', error);
  }

  private ledgerFor(call: Call): Ledger {
    return new Ledger(this.definition.name, call, this.definition.isDeclared);
  }
}
