import {
  type Lock,
  LockLostError,
  LockTimeoutError,
  LockUnavailableError,
  type ZookeeperLockService,
} from 'nestjs-zookeeper-lock';
import { type Mode, now, type Recorder } from '../history';
import type { Job } from '../jobs';

/** Writes into the history what this replica's handlers and callers see. */
export class Witness {
  private holds = 0;
  private lastGrantAt = 0;

  constructor(readonly recorder: Recorder) {}

  follow(locks: ZookeeperLockService, jobs: Job[]): void {
    const { recorder } = this;
    const jobNames = new Set(jobs.map(({ name }) => name));
    locks.events$.subscribe((event) => {
      if (event.type === 'acquired') this.lastGrantAt = now();
      else if (event.type === 'connection' || event.type === 'lost') recorder.record(event);
      else if (event.type === 'ticksMissed') this.report(event.job, event.first, event.last);
      else if (event.type === 'tickInterrupted') this.report(event.job, event.tick, event.tick, event.attempt);
      // The released build gives no cause.
      else if (event.type === 'tickSkipped' && 'cause' in event && event.cause !== 'alreadyRun') {
        recorder.record({ type: 'skipped', job: event.job, tick: event.tick.getTime(), cause: event.cause });
      } else if (event.type === 'released' && jobNames.has(event.name)) {
        recorder.record({ type: 'job released', job: event.name, since: now() - event.holdTime });
      }
    });
  }

  /** Call it first thing in a handler. Resolves with whether the handler was told of a loss. */
  async observe(lock: Lock, names: string[], mode: Mode, work: (hold: number) => Promise<void>): Promise<boolean> {
    const { recorder } = this;
    const hold = this.holds++;
    recorder.record({ type: 'begin', hold, names, mode, grantedAt: this.lastGrantAt });
    const { signal } = lock;
    const onTold = () => recorder.record({ type: 'told', hold, reason: (signal.reason as LockLostError).reason });
    signal.addEventListener('abort', onTold);
    try {
      if (signal.aborted) throw new Error(`A handler of "${names.join()}" began with its signal aborted`);
      await work(hold);
      return signal.aborted;
    } finally {
      signal.removeEventListener('abort', onTold);
      recorder.record({ type: 'end', hold, wasTold: signal.aborted });
    }
  }

  judge(error: unknown): void {
    if (error instanceof LockTimeoutError || error instanceof LockLostError) return;
    // One that another error caused is not about an outage: ZooKeeper answered something unexpected.
    if (error instanceof LockUnavailableError && !(error.cause instanceof Error)) return;
    const { stack, detail = '' } = error as { stack?: string; detail?: string };
    this.recorder.record({ type: 'error', message: `${detail} ${stack ?? String(error)}`.trim() });
  }

  private report(job: string, first: Date, last: Date, attempt?: number): void {
    this.recorder.record({ type: 'reported', job, first: first.getTime(), last: last.getTime(), attempt });
  }
}

export function aborted(...signals: AbortSignal[]): Promise<unknown> {
  return new Promise((resolve) => {
    for (const signal of signals) {
      if (signal.aborted) resolve(undefined);
      else signal.addEventListener('abort', resolve);
    }
  });
}
