import { describeError } from '../errors';
import { onAbort } from '../lock/abort-listeners';
import { inspectLock } from '../lock/admin/inspection';
import { nameOf } from '../lock/call';
import { monotonicNow } from '../zookeeper/clock';
import { NoAnswerError, type Session } from '../zookeeper/session';
import { Wakeup } from '../zookeeper/wakeup';
import { type Channel, heldSince, unlockedChannel } from './channel';
import type { JobContext, Purpose } from './definition';
import type { History } from './history';
import type { Reading, RecordStore } from './record-store';
import type { Schedule } from './schedule';
import { type Skip, stillRunning, stillWaiting } from './skips';
import { GRACE } from './timetable';

const RETRY_PAUSE = 1000;
const MAX_PAUSE = 3_600_000;

/**
 * Looks out for one job between its firings. It reports interrupted runs and missed ticks, and starts to make up for
 * them if the job asks for that. It watches the record and the runner's node, and takes no lock.
 */
export class Monitor {
  lastSuccess?: { job: string; name: string; endedAt: number };
  private target?: { schedule: Schedule; store: RecordStore };
  private readonly wakeup = new Wakeup();
  private readonly watched = new Map<string, Session>();
  /** Whether something has happened since the last look. */
  private isStale = false;
  /** Even a paused job needs a look now and then, to keep its record, unless it has never had one. */
  private nextLookAt = Infinity;
  /** The text of the timetable at the last look. */
  private lastTimetable?: string;
  /** `blocked`: a decorator around the method kept the last make-up from the lock, and would do so again. */
  private makeUp: 'idle' | 'called' | 'fired' | 'blocked' = 'idle';
  private lastProblem?: string;
  /** By the local clock. Ticks that were due before have had a firing, or a report that they had none. */
  private firedUntil = 0;

  constructor(
    private readonly job: JobContext,
    /** For how long a tick has been on its way to the lock, if one is. */
    private readonly waitTime: () => number | undefined,
  ) {}

  /** A job whose lock name changes from tick to tick is followed under the latest. */
  follow(schedule: Schedule, store: RecordStore): void {
    const isFollowing = this.target !== undefined;
    this.target = { schedule, store };
    this.firedUntil = this.job.services.clock.localTime();
    if (!isFollowing) void this.loop();
  }

  onFired(purpose: Purpose): void {
    if (purpose === 'makeUp' && this.makeUp === 'called') this.makeUp = 'fired';
    else if (this.makeUp === 'blocked') this.makeUp = 'idle';
    this.ring();
  }

  private readonly ring = (): void => {
    this.isStale = true;
    this.wakeup.ring();
  };

  private async loop(): Promise<void> {
    const { shutdownSignal, slots, clock } = this.job.services;
    const isPaused = (): boolean => this.target!.schedule.state() !== 'active';
    const stopListening = onAbort(shutdownSignal, this.wakeup.ring);
    // A job is started right after it has been added.
    await Promise.resolve();
    while (!shutdownSignal.aborted && this.target!.schedule.state() !== 'removed') {
      // It has skipped none of the ticks of a pause.
      if (isPaused()) this.firedUntil = clock.localTime();
      const shouldLook = !isPaused() || this.isStale || monotonicNow() > this.nextLookAt;
      const pause = shouldLook ? await slots.use(() => this.tryToLook()) : RETRY_PAUSE;
      if (shutdownSignal.aborted) break;
      // A paused job gives no sign when it is started again.
      await this.wakeup.sleep(Math.min(pause, isPaused() ? RETRY_PAUSE : MAX_PAUSE));
    }
    stopListening();
    this.unwatch();
    this.target = undefined;
  }

  /** Resolves with the time until the next look, if nothing happens before. */
  private async tryToLook(): Promise<number> {
    const { services, reporter } = this.job;
    const { schedule, store } = this.target!;
    if (services.shutdownSignal.aborted) return 0;
    try {
      const { session } = (await services.locker()).connection;
      this.isStale = false;
      this.wakeup.reset();
      const pause = await this.look(unlockedChannel(session), schedule, store);
      this.lastProblem = undefined;
      this.nextLookAt = monotonicNow() + MAX_PAUSE;
      return pause;
    } catch (error) {
      this.isStale = true;
      const isNews = !(error instanceof NoAnswerError) && describeError(error) !== this.lastProblem;
      if (isNews && services.session?.isReachable && !services.shutdownSignal.aborted) {
        this.lastProblem = describeError(error);
        reporter.error(nameOf(store.call), 'its record could not be checked', error);
      }
      return RETRY_PAUSE;
    }
  }

  private async look(channel: Channel, schedule: Schedule, store: RecordStore): Promise<number> {
    const { services, definition } = this.job;
    const { clock } = services;
    const timetable = schedule.timetable();
    await clock.learnIfUnsure(channel, store.call.root);
    this.unwatch();
    this.watch(channel.session, store.path);
    const reading = await store.read(channel, timetable, true);
    const { history } = reading;
    const { record, holder } = history;
    this.lastSuccess = record.lastSuccess && {
      job: record.job,
      name: record.name,
      endedAt: record.lastSuccess.endedAt!,
    };
    if (holder) {
      this.watch(channel.session, holder.node);
      const heldAt = await heldSince(channel, holder, true);
      if (heldAt) return this.noteUnfiredTick(history, stillRunning(history, heldAt, clock.serverTime()));
    }
    const waitedFor = this.waitTime();
    if (waitedFor !== undefined) this.noteUnfiredTick(history, stillWaiting(waitedFor));

    const now = clock.now(timetable);
    history.noteHolderGone(clock.serverTime());
    // Once only, or replicas with the old expression and the new would take turns for the whole deploy.
    const isNewTimetable = history.isOfAnotherTimetable && this.lastTimetable !== timetable.text;
    if (isNewTimetable) history.adoptTimetable(now);
    // A watch needs a node. And a job that is alive keeps its history, however long ago it last ran.
    const needsKeeping = history.isAboutToExpire(now);
    if (needsKeeping) history.keep(now);
    const isIdle = schedule.state() === 'active' && waitedFor === undefined;
    const owesTick = isIdle && definition.options.catchUp === true && history.nextDue(now) <= now;
    const owesRerun = isIdle && definition.options.rerunIfInterrupted === true && history.runToRepeat !== undefined;
    if (history.hasFindings || isNewTimetable || needsKeeping) return this.save(channel, store, reading);
    this.lastTimetable = timetable.text;

    if ((owesTick || owesRerun) && this.makeUp !== 'blocked') {
      if (this.makeUp === 'idle') void this.startMakeUp(store);
      return Infinity;
    }
    if (isIdle) history.noteMissed(now);
    if (history.hasFindings) {
      // Another replica's tick may be waiting for the lock.
      return (await this.isLockTaken(channel, store)) ? GRACE : this.save(channel, store, reading);
    }
    const due = history.nextDue(now);
    return (due + GRACE > now && due < Infinity ? due : timetable.nextDue(now - GRACE)) + GRACE - now;
  }

  /**
   * With `waitForCompletion`, `cron` fires nothing while a firing is stuck, so no later one would tell of that. Returns
   * the time until the next tick is overdue.
   */
  private noteUnfiredTick(history: History, skip: Skip): number {
    const { schedule, store } = this.target!;
    const timetable = schedule.timetable();
    if (!timetable.followsLocalClock || schedule.state() !== 'active') return Infinity;
    const overdue = this.job.services.clock.localTime() - GRACE;
    if (timetable.nextDue(this.firedUntil) <= overdue && !history.hasRun(overdue, overdue)) {
      this.firedUntil = overdue;
      this.job.reporter.skipped(nameOf(store.call), timetable.tickOf(overdue), skip, true);
    }
    return timetable.nextDue(overdue) - overdue;
  }

  /** Of all replicas that have found the same, the one whose write succeeds reports it. */
  private async save(channel: Channel, store: RecordStore, reading: Reading): Promise<0> {
    const report = (): void => this.job.reporter.found(nameOf(store.call), reading.history.findings);
    try {
      if (await store.write(channel, reading)) report();
    } catch (error) {
      // It may have been stored, and a second report is better than none.
      if (error instanceof NoAnswerError) report();
      throw error;
    }
    this.isStale = true;
    return 0;
  }

  private async startMakeUp(store: RecordStore): Promise<void> {
    this.makeUp = 'called';
    const pause = new Wakeup();
    const stopListening = onAbort(this.job.services.shutdownSignal, pause.ring);
    const startedAt = monotonicNow();
    await this.job.definition.makeUp().catch((error) => this.job.reporter.failed(nameOf(store.call), error));
    // One that fails at once must not be repeated in a tight loop.
    await pause.sleep(Math.max(startedAt + RETRY_PAUSE - monotonicNow(), 0));
    stopListening();
    this.makeUp = this.makeUp === 'called' ? 'blocked' : 'idle';
    this.ring();
  }

  private async isLockTaken({ session }: Channel, { call }: RecordStore): Promise<boolean> {
    for (const name of call.names) if ((await inspectLock(session, call.root, name)).holders.length > 0) return true;
    return false;
  }

  private watch(session: Session, path: string): void {
    session.watch(path, this.ring);
    this.watched.set(path, session);
  }

  private unwatch(): void {
    for (const [path, session] of this.watched) session.unwatch(path, this.ring);
    this.watched.clear();
  }
}
