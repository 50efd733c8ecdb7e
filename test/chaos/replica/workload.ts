import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setImmediate as nextTurn, setTimeout as delay } from 'node:timers/promises';
import { type Lock, LockUnavailableError, type ZookeeperLockService } from 'nestjs-zookeeper-lock';
import type { Channel } from '../channel';
import { now } from '../history';
import type { Random } from '../random';
import { ROUTINES } from '../routines';
import type { Harness } from './protocol';
import { aborted, type Witness } from './witness';

/** Keeps a caller from spinning while ZooKeeper is out of reach. */
const REST_AFTER_REFUSAL = 50;

/** Runs every routine in a loop. */
export class Workload {
  /** Handlers begun so far, by routine. */
  readonly grants = Object.fromEntries(Object.keys(ROUTINES).map((title) => [title, 0]));
  /** `handlers` counts those that are staying now. */
  private lingering = { titles: [] as string[], handlers: 0, over: new AbortController() };
  private readonly stopping = new AbortController();
  private readonly loops: Promise<void>[] = [];

  constructor(
    private readonly locks: ZookeeperLockService,
    private readonly witness: Witness,
    private readonly harness: Channel<Harness>,
  ) {
    setMaxListeners(0, this.stopping.signal);
  }

  get lingeringIn(): string | undefined {
    return this.lingering.handlers > 0 ? this.lingering.titles[0] : undefined;
  }

  start(random: Random): void {
    for (const [title, { callers = 1, leads }] of Object.entries(ROUTINES)) {
      for (let caller = 0; caller < callers; caller++) {
        this.loops.push(leads ? this.lead(title, random.fork()) : this.repeat(title, random.fork()));
      }
    }
  }

  /**
   * Of these routines, the one that is granted first has its handlers stay in their sections until they are told of a
   * loss, or this is called again.
   */
  linger(titles: string[]): void {
    this.lingering.over.abort();
    this.lingering = { titles, handlers: 0, over: new AbortController() };
    setMaxListeners(0, this.lingering.over.signal);
  }

  async stop(): Promise<void> {
    this.linger([]);
    this.stopping.abort();
    await Promise.all(this.loops);
  }

  private async lead(title: string, random: Random): Promise<void> {
    const { names } = ROUTINES[title]!;
    const leadership = this.locks.lead(names, (lock) =>
      this.section(title, names, lock, random).catch((error) => this.witness.judge(error)),
    );
    await aborted(this.stopping.signal);
    await leadership.stop();
  }

  private async repeat(title: string, random: Random): Promise<void> {
    const { rest, beat, streak = 1 } = ROUTINES[title]!;
    const { signal } = this.stopping;
    while (!signal.aborted) {
      const pause = (beat ? beat - (now() % beat) : 0) + random.between(0, rest);
      if (pause > 0) await delay(pause, undefined, { signal }).catch(() => {});
      for (let call = 0; call < streak && !signal.aborted; call++) await this.call(title, random);
    }
  }

  private async call(title: string, random: Random): Promise<void> {
    const routine = ROUTINES[title]!;
    const { signal } = this.stopping;
    const names = routine.names.map((name) => name.replace('*', () => randomUUID()));
    try {
      const work = (lock: Lock) => this.section(title, names, lock, random);
      const wasTold = await this.locks.withLock(names, work, { ...routine.options, signal });
      if (wasTold) throw new Error(`A call of "${title}" succeeded although its signal had aborted`);
    } catch (error) {
      if (error !== signal.reason) this.witness.judge(error);
      if (error instanceof LockUnavailableError) await delay(REST_AFTER_REFUSAL);
    }
  }

  /** Resolves with whether the handler was told of a loss. */
  private section(title: string, names: string[], lock: Lock, random: Random): Promise<boolean> {
    const { options, isQuick, counts } = ROUTINES[title]!;
    const mode = options?.permits ?? (options?.shared ? 'shared' : 'exclusive');
    return this.witness.observe(lock, names, mode, async (hold) => {
      this.grants[title]!++;
      if (isQuick) return;
      const stay = () => this.stay(title, lock.signal, random);
      if (mode !== 'exclusive') return stay();
      const token = String(await lock.fencingToken());
      this.witness.recorder.record({ type: 'token', hold, token });
      await (counts ? this.increment(names, token, stay) : stay());
    });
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

  private async stay(title: string, signal: AbortSignal, random: Random): Promise<void> {
    const { lingering } = this;
    const { hold } = ROUTINES[title]!;
    if (lingering.titles.includes(title)) {
      lingering.titles = [title];
      lingering.handlers++;
      await aborted(signal, lingering.over.signal);
      lingering.handlers--;
    } else if (hold > 0) await delay(random.between(0, hold), undefined, { signal }).catch(() => {});
    else await nextTurn();
  }
}
