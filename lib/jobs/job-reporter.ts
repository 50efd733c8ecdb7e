import { describeError, quoteInFull } from '../errors';
import { quote } from '../lock/log/wording';
import { monotonicNow } from '../zookeeper/clock';
import type { JobEvent } from './events';
import type { Findings } from './history';
import type { JobServices } from './job-services';
import type { Skip } from './skips';

const WARNING_INTERVAL = 60_000;

type Without<Event, Key extends string> = Event extends unknown ? Omit<Event, Key> : never;

/** Tells subscribers and the log what happens to one job. */
export class JobReporter {
  private quietUntil = -Infinity;

  constructor(
    private readonly services: JobServices,
    private readonly job: string,
  ) {}

  emit(name: string, event: Without<JobEvent, 'name' | 'job'>): void {
    this.services.emit({ ...event, name, job: this.job });
  }

  log(level: 'debug' | 'log' | 'warn', name: string, text: string): void {
    this.services.logger[level](`${this.label(name)}: ${text}`);
  }

  error(name: string, text: string, error: unknown): void {
    this.services.logger.error(
      `${this.label(name)}: ${text}: ${describeError(error)}`,
      (error as Error | undefined)?.stack,
    );
  }

  /** For a run that has no scheduler to log for it. */
  failed(name: string, error: unknown): void {
    this.error(name, 'a run failed', error);
  }

  /** @param isHeldUp Whether the tick has given way to something that may be stuck. */
  skipped(name: string, tick: number, skip: Skip, isHeldUp: boolean): void {
    // A job that is due every second would otherwise flood the log for as long as one run hangs.
    const shouldWarn = isHeldUp && monotonicNow() >= this.quietUntil;
    if (shouldWarn) this.quietUntil = monotonicNow() + WARNING_INTERVAL;
    const text = `skipped the tick of ${iso(tick)}: ${skip.reason}`;
    this.log(shouldWarn ? 'warn' : 'debug', name, text);
    this.emit(name, { type: 'tickSkipped', tick: new Date(tick), ...skip });
  }

  /** Call it once the record that says so is stored. */
  found(name: string, { interrupted, missed }: Findings): void {
    if (interrupted) {
      const { tick, attempt, host, pid } = interrupted;
      const where = `${quote(host)}, pid ${pid}`;
      this.log('warn', name, `the run of ${iso(tick)} was interrupted (attempt ${attempt}, on ${where})`);
      this.emit(name, { type: 'tickInterrupted', tick: new Date(tick), attempt, host, pid });
    }
    for (const [first, last] of missed) {
      const ticks = first === last ? `tick of ${iso(first)}` : `ticks from ${iso(first)} to ${iso(last)}`;
      this.log('warn', name, `no replica ran the ${ticks}`);
      this.emit(name, { type: 'ticksMissed', first: new Date(first), last: new Date(last) });
    }
  }

  /** Quoted, because a job that is made at run time may be named after a user's input. */
  private label(name: string): string {
    return `Job ${quoteInFull(this.job)}` + (name === this.job ? '' : ` under lock ${quoteInFull(name)}`);
  }
}

export function iso(time: number): string {
  return new Date(time).toISOString();
}
