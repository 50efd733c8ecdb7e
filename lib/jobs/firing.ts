import { LockTimeoutError } from '../errors';
import { abortWith } from '../lock/abort-listeners';
import { nameOf } from '../lock/call';
import type { HeldLock } from '../lock/held-lock';
import type { Lock } from '../lock/lock';
import type { Locker } from '../lock/locker';
import { monotonicNow } from '../zookeeper/clock';
import { NoAnswerError } from '../zookeeper/session';
import { heldSince, unlockedChannel } from './channel';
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

/** `again`: this tick needs another try, as the lock did not come, or went to an interrupted run of an earlier tick. */
type Result = Skip | 'ran' | 'again';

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
    for (;;) {
      const result = await services.slots.use((leaveSlot) => this.tryForLock(locker, leaveSlot));
      if (result !== 'again') return result === 'ran' ? undefined : result;
    }
  }

  private async tryForLock(locker: Locker, leaveSlot: () => void): Promise<Result> {
    const { call } = this.store;
    const { shutdownSignal } = this.job.services;
    if (shutdownSignal.aborted) return SHUTTING_DOWN;
    const seen = await this.peek(locker);
    if (seen === ALREADY_RUN) return seen;

    const patience = (this.purpose === 'tick' ? this.job.definition.options.waitTimeout : undefined) ?? Infinity;
    const waitTimeout = seen === 'unknown' ? call.waitTimeout : patience;
    // So short a wait runs out before we can tell a stuck lock from another replica's run of this very tick.
    const isQuiet = waitTimeout < 2 * WAIT_FOR_SHORT_RUN;
    const wait = new AbortController();
    const stopListening = abortWith([shutdownSignal, call.signal], wait);
    let verdict: Result | undefined;
    // Beside the wait and not after it, which would throw away a request for a free lock that is merely slow.
    const peekAgain = async (): Promise<void> => {
      const latest = await this.peek(locker);
      leaveSlot();
      if (typeof latest === 'object') verdict = latest;
      else if (latest === 'unknown' && seen !== 'unknown') verdict = 'again';
      if (verdict) wait.abort();
    };
    const timer = setTimeout(() => void peekAgain().catch((error) => wait.abort(error)), WAIT_FOR_SHORT_RUN);
    let wasGranted = false;
    try {
      return await locker.run({ ...call, waitTimeout, isQuiet, signal: wait.signal }, (lock) => {
        wasGranted = true;
        clearTimeout(timer);
        return this.runUnder(locker, lock, leaveSlot);
      });
    } catch (error) {
      if (this.phase === 'rerunning') {
        this.job.reporter.failed(nameOf(call), error);
        return 'again';
      }
      if (wasGranted) throw error;
      if (verdict) return verdict;
      if (error instanceof LockTimeoutError) return patience < Infinity ? lockTaken(patience) : 'again';
      throw error;
    } finally {
      clearTimeout(timer);
      stopListening();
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
    return isOwn ? 'ran' : 'again';
  }

  /** A look without the lock. It decides only whether, and for how long, to wait for it. */
  private async peek(locker: Locker): Promise<Skip | 'open' | 'unknown'> {
    const { clock } = this.job.services;
    const { session } = locker.connection;
    const channel = unlockedChannel(session);
    const timetable = this.schedule.timetable();
    // If this fails, the tick is judged under the lock, whose node tells the time too.
    const learning = clock.learnIfUnsure(channel, this.store.call.root, this.moment).then(
      () => true,
      () => false,
    );
    try {
      const { history } = await this.store.read(channel, timetable);
      if (!(await session.whileAnswering(learning))) return 'unknown';
      const now = clock.serverTime();
      const hasRun = this.purpose === 'tick' && history.hasRun(clock.timeOf(this.moment, timetable), now);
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
