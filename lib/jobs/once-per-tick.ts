import { LockTimeoutError, LockUnavailableError } from '../errors';
import { type Call, nameOf } from '../lock/call';
import type { HeldLock } from '../lock/held-lock';
import { ticksPath } from '../lock/format/layout';
import { type Locker, SHUTTING_DOWN } from '../lock/locker';
import { Code, expectOk, NodeKind } from '../zookeeper/client';
import { monotonicNow } from '../zookeeper/clock';
import { createFolder } from '../zookeeper/folders';
import { parseRecord, recordPath, type TickRecord } from './tick-record';
import { MAX_CLOCK_SKEW, type Timetable } from './timetable';

/** Replicas with skewed clocks fire different ticks at the same moment, and a short run must not cost one of them. */
const WAIT_FOR_SHORT_RUN = 250;
/** Time zones differ by multiples of this. A round correction leaves replicas that agree with each other in step. */
const CORRECTION_STEP = 900_000;
const ALREADY_RUN = 'it has run already';

interface Firing {
  readonly locker: Locker;
  readonly call: Call;
  /** Of the job's record. */
  readonly path: string;
  readonly at: number;
  readonly monotonicAt: number;
}

/** One scheduled method in this process. Of all replicas that fire a tick, it lets one run. */
export class OncePerTick {
  private waiting?: Firing;
  /** What to add to this replica's clock. Zero unless it is far from ZooKeeper's. */
  private correction = 0;
  /** What to add to the monotonic clock to get ZooKeeper's. Unknown until the first claim. */
  private serverOffset = -Infinity;

  constructor(
    private readonly job: string,
    private readonly timetable: Timetable,
  ) {}

  /**
   * Runs the work, or skips it. Rejects if the tick is missed.
   *
   * @param patience How long the tick waits while something other than its own job holds the lock.
   */
  async fire(locker: Locker, call: Call, patience: number, work: () => unknown): Promise<void> {
    const path = recordPath(call.root, call.names[0]!, this.job);
    const firing: Firing = { locker, call, path, at: Date.now(), monotonicAt: monotonicNow() };
    const name = nameOf(call);
    let hasStarted = false;
    let reason: string | undefined;
    try {
      reason = await this.runUnlessSkipped(firing, patience, () => {
        [hasStarted, this.waiting] = [true, undefined];
        return work();
      });
    } catch (error) {
      if (hasStarted) throw error;
      if (locker.refusal !== SHUTTING_DOWN) {
        throw new LockUnavailableError(name, `a tick of ${this.job} was missed (${(error as Error).message})`, error);
      }
      reason = SHUTTING_DOWN;
    } finally {
      if (this.waiting === firing) this.waiting = undefined;
    }
    if (reason) locker.reporter.emit({ type: 'tickSkipped', name, job: this.job, reason });
  }

  /** Resolves with the reason if the tick is skipped. */
  private async runUnlessSkipped(firing: Firing, patience: number, work: () => unknown): Promise<string | undefined> {
    const { locker, call } = firing;
    if (this.waiting) {
      const { session } = locker.connection;
      if (!session.isReachable) throw new Error(`no connection: ${session.detail}`);
      return 'an earlier tick is still waiting for the lock';
    }
    this.waiting = firing;
    for (let isFirstTry = true; ; isFirstTry = false) {
      const state = await this.peek(firing);
      if (state === 'run') return ALREADY_RUN;
      if (state === 'running' && !isFirstTry) return 'the last run is still going';
      const signal = isFirstTry ? AbortSignal.timeout(WAIT_FOR_SHORT_RUN) : undefined;
      let wasGranted = false;
      try {
        const waitTimeout = state === 'unknown' ? call.waitTimeout : patience;
        return await locker.run({ ...call, waitTimeout, signal }, async (lock) => {
          wasGranted = true;
          if (!(await this.claim(firing, lock))) return ALREADY_RUN;
          while (lock.isInDoubt) await lock.settleDoubt();
          if (lock.lost) throw new Error(lock.lost);
          await work();
          return undefined;
        });
      } catch (error) {
        const isTimeout = error instanceof LockTimeoutError;
        if (wasGranted || (!isTimeout && error !== signal?.reason)) throw error;
        if (isTimeout && patience < Infinity) return `the lock stayed taken for its waitTimeout of ${patience} ms`;
      }
    }
  }

  /** A look without the lock. It decides only whether, and for how long, to wait for it. */
  private async peek(firing: Firing): Promise<'run' | 'running' | 'open' | 'unknown'> {
    const { locker, path, at } = firing;
    const { session } = locker.connection;
    const reply = session.isReachable ? await session.whileAnswering(session.send(['get', path, false])) : undefined;
    if (reply?.code !== Code.Ok && reply?.code !== Code.NoNode) return 'unknown';
    const { ran, holder } = parseRecord(path, reply.data);
    const { correction, timetable } = this;
    const canJudge = timetable.followsLocalClock && this.isClockSound(firing);
    if (canJudge && !timetable.claim(ran, at + correction, Date.now() + correction)) return 'run';
    const node = holder && (await session.whileAnswering(session.send(['get', holder.node, false])));
    return holder && node?.stat?.czxid === holder.czxid ? 'running' : 'open';
  }

  /** Narrows down ZooKeeper's clock by a time that it showed during a request, however slow either way was. */
  private learnServerTime(serverTime: number, askedAt: number): void {
    const [earliest, latest] = [serverTime - monotonicNow(), serverTime + 1 - askedAt];
    this.serverOffset = Math.min(Math.max(this.serverOffset, earliest), latest);
  }

  private isClockSound({ at, monotonicAt }: Firing): boolean {
    return Math.abs(at + this.correction - (monotonicAt + this.serverOffset)) <= MAX_CLOCK_SKEW;
  }

  private timeOf(firing: Firing): number {
    const { locker, at, monotonicAt } = firing;
    const byServer = Math.round(monotonicAt + this.serverOffset);
    if (!this.timetable.followsLocalClock) return byServer;
    if (!this.isClockSound(firing)) {
      this.correction = Math.round((byServer - at) / CORRECTION_STEP) * CORRECTION_STEP;
      locker.connection.session.warn(`This clock is ${at - byServer} ms off ZooKeeper's; ${this.job} allows for that.`);
    }
    return at + this.correction;
  }

  /** Records the tick before it runs, so that it runs at most once. Resolves with `false` if it has run. */
  private async claim(firing: Firing, lock: HeldLock): Promise<boolean> {
    const { call, path } = firing;
    const { session } = firing.locker.connection;
    const askedAt = monotonicNow();
    const { path: node, mtime, czxid } = await lock.stamp();
    this.learnServerTime(mtime, askedAt);
    const time = this.timeOf(firing);

    let written: string | undefined;
    for (;;) {
      const { data, stat } = expectOk(await lock.ask(['get', path, false]), path, Code.NoNode);
      // A write of ours whose reply was lost.
      if (written !== undefined && data === written) return true;
      if (!stat) {
        await createFolder(session, ticksPath(call.root));
        expectOk(await lock.ask(['create', path, '', NodeKind.Persistent]), path, Code.NodeExists);
        continue;
      }
      const ran = this.timetable.claim(parseRecord(path, data).ran, time, mtime);
      if (!ran) return false;
      written = JSON.stringify({ v: 1, ran, holder: { node, czxid } } satisfies TickRecord);
      const restricting = session.hasAuth ? lock.ask(['protect', path]) : undefined;
      // The version keeps a holder that was frozen from overwriting its successor's record.
      const [, saved] = await Promise.all([restricting, lock.ask(['set', path, written, stat.version])]);
      if (expectOk(saved, path, Code.BadVersion, Code.NoNode).code === Code.Ok) return true;
    }
  }
}
