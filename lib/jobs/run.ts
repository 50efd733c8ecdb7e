import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { HeldLock } from '../lock/held-lock';
import { monotonicNow } from '../zookeeper/clock';
import type { Session } from '../zookeeper/session';
import { type Channel, unlockedChannel } from './channel';
import type { JobContext, Purpose } from './definition';
import type { Ending, History } from './history';
import { iso } from './job-reporter';
import type { Reading, RecordStore } from './record-store';
import type { Schedule } from './schedule';
import type { Moment } from './server-clock';
import type { RunRecord } from './tick-record';

/** What a run needs of the `Firing` that has got the lock. */
export interface GrantedFiring {
  readonly job: JobContext;
  readonly purpose: Purpose;
  readonly schedule: Schedule;
  readonly store: RecordStore;
  readonly moment: Moment;
}

/** One run of a tick under the lock. It is recorded before it begins, so that the tick runs at most once. */
export class Run {
  /** The latest write of how it has left the lock. */
  private ending?: Promise<boolean>;

  private constructor(
    private readonly firing: GrantedFiring,
    private readonly lock: HeldLock,
    private readonly channel: Channel,
    private readonly reading: Reading,
    private readonly recorded: RunRecord,
  ) {}

  /** Resolves with `undefined` if there is nothing to run. */
  static async claim(firing: GrantedFiring, lock: HeldLock, session: Session): Promise<Run | undefined> {
    const { store, job } = firing;
    const { clock } = job.services;
    const channel: Channel = { session, ask: (request) => lock.ask(request) };
    const askedAt = monotonicNow();
    const { path: node, mtime: startedAt, czxid } = await lock.stamp();
    clock.learn(startedAt, askedAt);
    const timetable = firing.schedule.timetable();
    const id = randomUUID();

    let written: History | undefined;
    for (;;) {
      const reading = await store.read(channel, timetable);
      // Unless it shows a write of ours whose reply was lost.
      if (reading.history.record.run?.id !== id) {
        const { history } = reading;
        const now = clock.now(timetable);
        history.noteHolderGone(startedAt);
        const chosen = choose(firing, history, now);
        if (!chosen) return undefined;
        const holder = { node, czxid };
        history.begin({ id, ...chosen, outcome: 'running', host: hostname(), pid: process.pid, holder, startedAt });
        history.noteMissed(now);
        // First, so that a crash between the two writes cannot let a replica of the first release run the tick too.
        if (!(await store.writeShared(channel, reading))) continue;
        written = history;
        const isStored = await store.write(channel, reading).catch((error) => {
          // It may have been stored, and then nobody else would report these.
          job.reporter.found(lock.name, history.findings);
          throw error;
        });
        if (!isStored) continue;
      }
      job.reporter.found(lock.name, written!.findings);
      return new Run(firing, lock, channel, reading, reading.history.record.run!);
    }
  }

  get isRerun(): boolean {
    return this.recorded.attempt > 1;
  }

  async perform(work: () => unknown): Promise<void> {
    const { lock, firing } = this;
    const { reporter } = firing.job;
    const { tick, attempt } = this.recorded;
    const about = { tick: new Date(tick), attempt };
    if (this.isRerun) reporter.log('log', lock.name, `running the tick of ${iso(tick)} again (attempt ${attempt})`);
    else if (firing.purpose === 'makeUp') reporter.log('log', lock.name, `catching up on the tick of ${iso(tick)}`);
    lock.markAsRunOf(new Date(tick));
    reporter.emit(lock.name, { type: 'tickStarted', ...about });
    this.recordBeforeRelease();
    // Neither an await nor a subscriber may come between this check and the work.
    while (lock.isInDoubt) await lock.settleDoubt();
    if (lock.lost) throw new Error(lock.lost);

    const startedAt = monotonicNow();
    try {
      await work();
    } catch (error) {
      const runTime = monotonicNow() - startedAt;
      if (await this.end('failed')) reporter.emit(lock.name, { type: 'tickFailed', ...about, runTime, error });
      throw error;
    }
    const runTime = monotonicNow() - startedAt;
    if (await this.end('succeeded')) reporter.emit(lock.name, { type: 'tickSucceeded', ...about, runTime });
  }

  /** A record that says `running` once the lock has gone means an interruption, and the work may call `release()`. */
  private recordBeforeRelease(): void {
    const { lock } = this;
    const release = lock.release.bind(lock);
    lock.release = () => (lock.lost ? release() : (this.ending ??= this.record('unknown')).then(release));
  }

  private async end(outcome: Ending): Promise<boolean> {
    // The work need not have waited for its own release.
    if (this.ending) await this.lock.release();
    return (this.ending = this.record(outcome));
  }

  /** Resolves with `false` if the lock was lost. The record then stays as it is, and a monitor finds it interrupted. */
  private async record(outcome: Ending): Promise<boolean> {
    const { lock, firing } = this;
    while (!lock.isReleased && lock.isInDoubt) await lock.settleDoubt();
    if (lock.lost) return false;
    const { store, job } = firing;
    const channel = lock.isReleased ? unlockedChannel(this.channel.session) : this.channel;
    try {
      for (let reading = this.reading; ; reading = await store.read(channel, firing.schedule.timetable())) {
        reading.history.end(this.recorded, outcome, job.services.clock.serverTime());
        if (await store.write(channel, reading)) break;
      }
    } catch (error) {
      const what = outcome === 'unknown' ? 'released its lock' : outcome;
      job.reporter.error(lock.name, `a run ${what}, but that could not be recorded`, error);
    }
    return true;
  }
}

/** Picks the tick to run, and adds it to the history. */
function choose(firing: GrantedFiring, history: History, now: number): Pick<RunRecord, 'tick' | 'attempt'> | undefined {
  const { purpose, schedule, job } = firing;
  const { options } = job.definition;
  const timetable = schedule.timetable();
  if (purpose === 'makeUp' && schedule.state() !== 'active') return undefined;
  if (history.isOfAnotherTimetable) history.adoptTimetable(now);
  // Before any later tick, whose record would take its place.
  const interrupted = options.rerunIfInterrupted ? history.runToRepeat : undefined;
  if (interrupted) return { tick: interrupted.tick, attempt: interrupted.attempt + 1 };

  if (purpose === 'makeUp' && !(options.catchUp && history.nextDue(now) <= now)) return undefined;
  const time = purpose === 'makeUp' ? now : job.services.clock.timeOf(firing.moment, timetable);
  const serverTime = job.services.clock.serverTime();
  if (history.hasRun(time, serverTime)) return undefined;
  history.addTick(time, serverTime);
  return { tick: timetable.tickOf(time), attempt: 1 };
}
