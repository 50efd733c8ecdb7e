import { LockTimeoutError, LockUnavailableError } from '../errors';
import type { Call } from '../lock/call';
import type { HeldLock } from '../lock/held-lock';
import { ticksPath } from '../lock/layout';
import { type Locker, SHUTTING_DOWN } from '../lock/locker';
import { Code, expectOk, NodeKind } from '../zookeeper/client';
import { monotonicNow } from '../zookeeper/clock';
import { createFolder } from '../zookeeper/folders';
import { parseRecord, recordPath, type TickRecord } from './tick-record';
import { MAX_CLOCK_SKEW, type Timetable } from './timetable';

/** Replicas with skewed clocks fire different ticks at the same moment, and a short run must not cost one of them. */
const WAIT_FOR_SHORT_RUN = 200;
const ALREADY_RUN = 'it has run already';
const STILL_RUNNING = 'the last run is still going';

/** One scheduled method in this process. Of all replicas that fire a tick, it lets one run. */
export class OncePerTick {
  private isWaiting = false;

  constructor(
    readonly job: string,
    private readonly timetable: Timetable,
  ) {}

  /**
   * Resolves with `undefined` if the tick is skipped, and rejects if it is missed.
   *
   * @param patience How long the tick waits while something other than its own job holds the lock.
   */
  async fire<T>(locker: Locker, call: Call, patience: number, work: () => T): Promise<T | undefined> {
    const fired = { at: Date.now(), monotonic: monotonicNow() };
    const name = call.names.join(', ');
    const skip = (reason: string): undefined => {
      locker.reporter.emit({ type: 'tickSkipped', name, job: this.job, reason });
    };
    const missed = (cause: Error): Error =>
      new LockUnavailableError(name, `a tick of ${this.job} was missed (${cause.message})`, cause);

    if (this.isWaiting) {
      const { session } = locker.connection;
      if (!session.isReachable) throw missed(new Error(`no connection: ${session.detail}`));
      return skip('an earlier tick is still waiting for the lock');
    }
    const path = recordPath(call.root, call.names[0]!, this.job);
    let hasStarted = false;
    let state: 'run' | 'running' | 'open' | 'unknown' = 'unknown';
    this.isWaiting = true;
    try {
      state = await this.peek(locker, path, fired.at);
      if (state === 'run') return skip(ALREADY_RUN);
      const waitTimeout = { running: WAIT_FOR_SHORT_RUN, open: patience, unknown: call.waitTimeout }[state];
      return await locker.run({ ...call, waitTimeout }, async (lock) => {
        if (!(await this.claim(locker, lock, call.root, path, fired))) return skip(ALREADY_RUN);
        for (let doubt = lock.settleDoubt(); doubt; doubt = lock.settleDoubt()) await doubt;
        if (lock.lost) throw new Error(lock.lost);
        [hasStarted, this.isWaiting] = [true, false];
        return work();
      });
    } catch (error) {
      if (hasStarted) throw error;
      if (error instanceof LockTimeoutError) return skip(state === 'running' ? STILL_RUNNING : 'the lock stayed taken');
      if (locker.refusal === SHUTTING_DOWN) return skip(SHUTTING_DOWN);
      throw missed(error as Error);
    } finally {
      if (!hasStarted) this.isWaiting = false;
    }
  }

  /** A look without the lock. It decides only whether, and for how long, to wait for it. */
  private async peek(locker: Locker, path: string, firedAt: number): Promise<'run' | 'running' | 'open' | 'unknown'> {
    const { session } = locker.connection;
    const reply = session.isReachable ? await session.whileAnswering(session.send(['get', path, false])) : undefined;
    if (reply?.code !== Code.Ok && reply?.code !== Code.NoNode) return 'unknown';
    const { ran, holder } = parseRecord(path, reply.data);
    if (this.timetable.followsLocalClock && !this.timetable.claim(ran, firedAt)) return 'run';
    const node = holder && (await session.whileAnswering(session.send(['get', holder.node, false])));
    return holder && node?.stat?.czxid === holder.czxid ? 'running' : 'open';
  }

  /** Records the tick before it runs, so that it runs at most once. Resolves with `false` if it has run. */
  private async claim(
    locker: Locker,
    lock: HeldLock,
    root: string,
    path: string,
    fired: { at: number; monotonic: number },
  ): Promise<boolean> {
    const { turn } = lock.grants[0]!;
    const { node } = turn;
    const { mtime, czxid } = await turn.stamp();
    const firedByServerClock = Math.round(mtime - (monotonicNow() - fired.monotonic));
    const skew = fired.at - firedByServerClock;
    const isClockBroken = this.timetable.followsLocalClock && Math.abs(skew) > MAX_CLOCK_SKEW;
    if (isClockBroken)
      locker.reporter.warn(`This clock is ${skew} ms off ZooKeeper's, so ${this.job} goes by that one.`);
    const time = this.timetable.followsLocalClock && !isClockBroken ? fired.at : firedByServerClock;

    let written: string | undefined;
    for (;;) {
      const { data, stat } = expectOk(await node.ask(['get', path, false]), path, Code.NoNode);
      // A write of ours whose reply was lost.
      if (written !== undefined && data === written) return true;
      if (!stat) {
        await createFolder(node.session, ticksPath(root));
        expectOk(await node.ask(['create', path, '', NodeKind.Persistent]), path, Code.NodeExists);
        continue;
      }
      const ran = this.timetable.claim(parseRecord(path, data).ran, time);
      if (!ran) return false;
      written = JSON.stringify({ v: 1, ran, holder: { node: node.facts.path, czxid } } satisfies TickRecord);
      const restricting = node.session.hasAuth ? node.ask(['protect', path]) : undefined;
      // The version keeps a holder that was frozen from overwriting its successor's record.
      const [, saved] = await Promise.all([restricting, node.ask(['set', path, written, stat.version])]);
      if (expectOk(saved, path, Code.BadVersion, Code.NoNode).code === Code.Ok) return true;
    }
  }
}
