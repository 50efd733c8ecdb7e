import { LockTimeoutError } from '../errors';
import { onAbort } from '../lock/abort-listeners';
import { nameOf } from '../lock/call';
import type { HeldLock } from '../lock/held-lock';
import type { Lock } from '../lock/lock';
import type { Locker } from '../lock/locker';
import { monotonicNow } from '../zookeeper/clock';
import { heldSince, NoAnswerError, unlockedChannel } from './channel';
import type { JobContext, Purpose } from './definition';
import { iso } from './job-reporter';
import type { RecordStore } from './record-store';
import { type GrantedFiring, Run } from './run';
import type { Schedule } from './schedule';
import { thisMoment } from './server-clock';
import { ALREADY_RUN, lockTaken, SHUTTING_DOWN, type Skip, stillRunning, stillWaiting, UNAVAILABLE } from './skips';
import { GRACE } from './timetable';

/** Replicas with skewed clocks fire different ticks at the same moment, and a short run must not cost one of them. */
const WAIT_FOR_SHORT_RUN = 250;
const NOT_SHORT = new Error('the lock did not come free at once');

/** `reran`: the lock went to an interrupted run of an earlier tick, so this tick needs another turn. */
type Result = Skip | 'ran' | 'reran' | 'notGranted';

/** Takes one firing of a job to the lock. Of all replicas that fire a tick, one gets to run it. */
export class Firing implements GrantedFiring {
  readonly moment = thisMoment();
  private phase: 'waiting' | 'rerunning' | 'running' = 'waiting';

  constructor(
    readonly job: JobContext,
    readonly purpose: Purpose,
    readonly schedule: Schedule,
    readonly store: RecordStore,
    private readonly work: (lock: Lock) => unknown,
  ) {}

  get isWaitingTick(): boolean {
    return this.purpose === 'tick' && this.phase !== 'running';
  }

  get age(): number {
    return monotonicNow() - this.moment.monotonic;
  }

  /** Rejects only once its own run has begun. */
  async fire(): Promise<void> {
    try {
      const skip = await this.runUnlessSkipped();
      if (skip) this.skip(skip, skip.cause === 'stillRunning');
    } catch (error) {
      if (this.phase === 'running') throw error;
      if (this.job.services.shutdownSignal.aborted) return this.skip(SHUTTING_DOWN, false);
      this.miss(error);
    }
  }

  /** Ticks do not pile up behind one that waits. */
  giveWayTo(earlier: Firing): void {
    const session = this.job.services.session;
    if (session && !session.isReachable) return this.miss(new Error(`no connection: ${session.detail}`));
    this.skip(stillWaiting(earlier.age), earlier.age > GRACE);
  }

  private async runUnlessSkipped(): Promise<Skip | undefined> {
    const { services } = this.job;
    const locker = await services.locker();
    for (let isFirstTry = true; ;) {
      const result = await services.slots.use((leaveSlot) => this.tryForLock(locker, isFirstTry, leaveSlot));
      if (typeof result === 'object') return result;
      if (result === 'ran') return undefined;
      isFirstTry = result === 'reran';
    }
  }

  /** The first try is short and keeps its slot. Only if no run of this job is in the way does a longer one follow. */
  private async tryForLock(locker: Locker, isFirstTry: boolean, leaveSlot: () => void): Promise<Result> {
    const { call } = this.store;
    const { shutdownSignal } = this.job.services;
    if (shutdownSignal.aborted) return SHUTTING_DOWN;
    const seen = await this.peek(locker);
    if (seen === ALREADY_RUN || (typeof seen === 'object' && !isFirstTry)) return seen;
    if (!isFirstTry) leaveSlot();

    const patience = (this.purpose === 'tick' ? this.job.definition.options.waitTimeout : undefined) ?? Infinity;
    const waitTimeout = seen === 'unknown' ? call.waitTimeout : patience;
    const { signal, dispose } = combine([shutdownSignal, call.signal], isFirstTry ? WAIT_FOR_SHORT_RUN : undefined);
    let wasGranted = false;
    try {
      return await locker.run({ ...call, waitTimeout, signal }, (lock) => {
        wasGranted = true;
        dispose();
        return this.runUnder(locker, lock, leaveSlot);
      });
    } catch (error) {
      if (this.phase === 'rerunning') {
        this.job.reporter.failed(nameOf(call), error);
        return 'reran';
      }
      if (wasGranted) throw error;
      const isTimeout = error instanceof LockTimeoutError;
      if (isTimeout && patience < Infinity) return lockTaken(patience);
      if (isTimeout || error === NOT_SHORT) return 'notGranted';
      throw error;
    } finally {
      dispose();
      if (this.phase === 'rerunning') this.phase = 'waiting';
      else if (this.phase === 'running') this.job.services.pruner.pruneIfDue(call);
    }
  }

  private async runUnder(locker: Locker, lock: HeldLock, leaveSlot: () => void): Promise<Result> {
    const run = await Run.claim(this, lock, locker.connection.session);
    leaveSlot();
    if (!run) return ALREADY_RUN;
    const isOwn = this.purpose === 'makeUp' || !run.isRerun;
    await run.perform(() => {
      this.phase = isOwn ? 'running' : 'rerunning';
      return this.work(lock);
    });
    return isOwn ? 'ran' : 'reran';
  }

  /** A look without the lock. It decides only whether, and for how long, to wait for it. */
  private async peek(locker: Locker): Promise<Skip | 'open' | 'unknown'> {
    const { clock } = this.job.services;
    const channel = unlockedChannel(locker.connection.session);
    const timetable = this.schedule.timetable();
    try {
      const { history } = await this.store.read(channel, timetable);
      const isClockKnown = clock.agreesAt(this.moment);
      const now = isClockKnown ? clock.serverTime() : Date.now();
      const hasRun =
        this.purpose === 'tick' && isClockKnown && history.hasRun(clock.timeOf(this.moment, timetable), now);
      // An interval goes by ZooKeeper's clock, which is known closely enough only under the lock.
      if (hasRun && timetable.followsLocalClock) return ALREADY_RUN;
      const heldAt = history.holder && (await heldSince(channel, history.holder));
      if (!heldAt) return 'open';
      return hasRun ? ALREADY_RUN : stillRunning(history, heldAt, now);
    } catch (error) {
      if (error instanceof NoAnswerError) return 'unknown';
      throw error;
    }
  }

  private miss(error: unknown): void {
    const what = this.purpose === 'tick' ? `this replica missed the tick of ${iso(this.tick)}` : 'making up failed';
    this.job.reporter.error(nameOf(this.store.call), what, error);
    this.skip(UNAVAILABLE, false);
  }

  private skip(skip: Skip, isHeldUp: boolean): void {
    if (this.purpose === 'tick') this.job.reporter.skipped(nameOf(this.store.call), this.tick, skip, isHeldUp);
  }

  private get tick(): number {
    return this.schedule.timetable().tickOf(this.job.services.clock.localTime(this.moment));
  }
}

/** `AbortSignal.any` would leave something on the shutdown signal for every tick. */
function combine(
  signals: (AbortSignal | undefined)[],
  timeLimit?: number,
): { signal: AbortSignal; dispose: () => void } {
  const controller = new AbortController();
  const timer = timeLimit === undefined ? undefined : setTimeout(() => controller.abort(NOT_SHORT), timeLimit);
  const undo = [() => clearTimeout(timer)];
  for (const signal of signals) {
    if (signal?.aborted) controller.abort(signal.reason);
    else if (signal) undo.push(onAbort(signal, () => controller.abort(signal.reason)));
  }
  return { signal: controller.signal, dispose: () => undo.forEach((step) => step()) };
}
