import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as delay } from 'node:timers/promises';
import {
  type Lock,
  LockLostError,
  LockTimeoutError,
  LockUnavailableError,
  type ZookeeperLockService,
} from 'nestjs-zookeeper-lock';
import type { Channel } from '../channel';
import { now, type Recorder } from '../history';
import { type Job, JOBS } from '../jobs';
import type { Random } from '../random';
import type { Harness } from './protocol';

/** Keeps a caller from spinning while ZooKeeper is out of reach. */
const REST_AFTER_REFUSAL = 50;
const QUICK_HOLDS_PER_YIELD = 64;

/** Runs every job in a loop, and records what its handlers see. */
export class Workload {
  /** Handlers begun so far, by job. */
  readonly grants = Object.fromEntries(Object.keys(JOBS).map((title) => [title, 0]));
  /** Handlers that are staying in their sections because of `linger`. */
  lingerers = 0;
  private lingering?: { title: string; over: AbortController };
  private readonly stopping = new AbortController();
  private readonly loops: Promise<void>[] = [];
  private holds = 0;
  private lastGrantAt = 0;

  constructor(
    private readonly locks: ZookeeperLockService,
    private readonly recorder: Recorder,
    private readonly harness: Channel<Harness>,
  ) {
    locks.events$.subscribe((event) => {
      if (event.type === 'acquired') this.lastGrantAt = now();
      else if (event.type === 'connection' || event.type === 'lost') recorder.record(event);
    });
  }

  start(random: Random): void {
    for (const [title, { callers, leads }] of Object.entries(JOBS)) {
      for (let caller = 0; caller < callers; caller++) {
        this.loops.push(leads ? this.lead(title, random.fork()) : this.repeat(title, random.fork()));
      }
    }
  }

  /** Has the job's handlers stay in their sections until they are told of a loss, or this is called again. */
  linger(title?: string): void {
    this.lingering?.over.abort();
    this.lingering = title ? { title, over: new AbortController() } : undefined;
  }

  async stop(): Promise<void> {
    this.linger();
    this.stopping.abort();
    await Promise.all(this.loops);
  }

  private async lead(title: string, random: Random): Promise<void> {
    const { names } = JOBS[title]!;
    const leadership = this.locks.lead(names, (lock) =>
      this.section(title, names, lock, random).catch((error) => this.judge(error)),
    );
    await aborted(this.stopping.signal);
    await leadership.stop();
  }

  private async repeat(title: string, random: Random): Promise<void> {
    const job = JOBS[title]!;
    const { signal } = this.stopping;
    while (!signal.aborted) {
      const names = job.names.map((name) => name.replace('*', () => randomUUID()));
      try {
        const work = (lock: Lock) => this.section(title, names, lock, random);
        const wasTold = await this.locks.withLock(names, work, { ...job.options, signal });
        if (wasTold) throw new Error(`A call of "${title}" succeeded although its signal had aborted`);
      } catch (error) {
        if (error !== signal.reason) this.judge(error);
        if (error instanceof LockUnavailableError) await delay(REST_AFTER_REFUSAL);
      }
      if (job.rest > 0) await delay(random.between(0, job.rest));
    }
  }

  /** Resolves with whether the handler was told of a loss. */
  private async section(title: string, names: string[], lock: Lock, random: Random): Promise<boolean> {
    const { recorder } = this;
    const job = JOBS[title]!;
    const hold = this.holds++;
    const mode = job.options?.permits ?? (job.options?.shared ? 'shared' : 'exclusive');
    recorder.record({ type: 'begin', hold, names, mode, grantedAt: this.lastGrantAt });
    this.grants[title]!++;
    const { signal } = lock;
    const onTold = () => recorder.record({ type: 'told', hold, reason: (signal.reason as LockLostError).reason });
    signal.addEventListener('abort', onTold);
    try {
      if (signal.aborted) throw new Error(`A handler of "${title}" began with its signal aborted`);
      const stay = () => this.stay(title, job, signal, random);
      if (mode === 'exclusive' && !job.isQuick) {
        const token = String(await lock.fencingToken());
        recorder.record({ type: 'token', hold, token });
        await (job.counts ? this.increment(names, token, stay) : stay());
      } else await stay();
      return signal.aborted;
    } finally {
      signal.removeEventListener('abort', onTold);
      recorder.record({ type: 'end', hold });
    }
  }

  /** Writes even after a loss, as a careless application would: only the token protects the counter. */
  private async increment(names: string[], token: string, stay: () => Promise<void>): Promise<void> {
    const values = await Promise.all(names.map((name) => this.harness.call('read', name, token)));
    await stay();
    const writes = values.map(({ fenced, unfenced }, index) =>
      this.harness.call('write', names[index]!, token, { fenced: fenced + 1, unfenced: unfenced + 1 }),
    );
    await Promise.all(writes);
  }

  private async stay(title: string, job: Job, signal: AbortSignal, random: Random): Promise<void> {
    if (this.lingering?.title === title) {
      this.lingerers++;
      await Promise.race([aborted(signal), aborted(this.lingering.over.signal)]);
      this.lingerers--;
    } else if (job.hold > 0) await delay(random.between(0, job.hold), undefined, { signal }).catch(() => {});
    else if (!job.isQuick || this.holds % QUICK_HOLDS_PER_YIELD === 0) await nextTurn();
  }

  private judge(error: unknown): void {
    if (error instanceof LockTimeoutError || error instanceof LockLostError) return;
    // One with a cause is not about an outage: ZooKeeper answered something that the library did not expect.
    if (error instanceof LockUnavailableError && !error.cause) {
      this.recorder.record({ type: 'unavailable', message: error.message });
    } else this.recorder.record({ type: 'error', message: (error as Error).stack ?? String(error) });
  }
}

function aborted(signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => (signal.aborted ? resolve(undefined) : signal.addEventListener('abort', resolve)));
}
