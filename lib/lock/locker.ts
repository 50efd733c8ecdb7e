import { describeLock, LockError, LockTimeoutError, LockUnavailableError } from '../errors';
import { monotonicNow } from '../zookeeper/clock';
import type { Connection } from '../zookeeper/connection';
import { Acquisition, type AcquisitionOwner } from './acquisition';
import { type Call, nameOf } from './call';
import { currentScope } from './context';
import type { Reporter } from './events';
import { lockPath } from './format/layout';
import { runHandler, type Work } from './handler';
import { HeldLock } from './held-lock';
import { type Hold, shouldEnd, type Site } from './hold';
import { TokenHabits } from './local/fencing';
import type { Grant } from './local/grant';
import { LocalLocks } from './local/local-locks';
import type { AnyWaiter, Caller } from './local/waiter';
import { HoldLog } from './log/hold-log';
import { WaitLog } from './log/wait-log';
import { describeHolder } from './log/wording';

const MAX_WAITERS = 200_000;
export const SHUTTING_DOWN = 'the application is shutting down';

/** Takes a call from its names to a held lock, and knows every holder and waiter of the process. */
export class Locker implements AcquisitionOwner {
  readonly localLocks: LocalLocks;
  readonly waiters = new Set<AnyWaiter>();
  private readonly holds = new Map<HeldLock, Hold>();
  private readonly holdLog: HoldLog;
  private readonly waitLog: WaitLog;
  private readonly tokenHabits = new TokenHabits();
  private refusing: 'nobody' | 'new work' | 'everyone' = 'nobody';

  constructor(
    readonly connection: Connection,
    readonly reporter: Reporter,
  ) {
    this.localLocks = new LocalLocks(connection);
    this.holdLog = new HoldLog(this.holds, reporter);
    this.waitLog = new WaitLog(this, this.holds, reporter);
  }

  /** Why a new call would be refused at once, if it would. */
  get refusal(): string | undefined {
    if (this.refusing !== 'nobody') return SHUTTING_DOWN;
    return this.waiterCount >= MAX_WAITERS ? `${MAX_WAITERS} calls are waiting already` : undefined;
  }

  get heldCount(): number {
    return this.holds.size;
  }

  /** In milliseconds, and 0 if there is none. See `shouldEnd` for the holds that count. */
  get ageOfOldestHold(): number {
    for (const hold of this.holds.values()) if (shouldEnd(hold)) return monotonicNow() - hold.lock.acquiredAt;
    return 0;
  }

  protected get waiterCount(): number {
    return this.waiters.size;
  }

  acquire(call: Call): Promise<HeldLock> {
    return this.whenHeld(call, undefined) as Promise<HeldLock>;
  }

  run<T>(call: Call, work: Work<T>): Promise<T> {
    return this.whenHeld(call, work) as Promise<T>;
  }

  /** Makes this process lose the lock, as an outage would. Returns whether it held it. */
  forfeit(root: string, name: string, reason: string): boolean {
    const path = lockPath(root, name);
    const grants = [...this.holds.keys()].flatMap((lock) => (lock.lost ? [] : (lock.grantFor(path, this) ?? [])));
    for (const grant of grants) grant.forfeit(reason);
    return grants.length > 0;
  }

  /** Resolves when the locks that are held now have been released. */
  async awaitHolders(): Promise<void> {
    const releaseOf = (hold: Hold): Promise<void> =>
      new Promise((resolve) => (hold.releaseListeners ??= []).push(resolve));
    await Promise.all([...this.holds.values()].map(releaseOf));
  }

  /** `'new work'` spares calls from running handlers, which may need further locks to finish. */
  refuse(whom: 'new work' | 'everyone'): void {
    if (this.refusing !== 'everyone') this.refusing = whom;
    for (const waiter of this.waiters) {
      if (this.refusalFor(waiter.caller)) waiter.dismiss(new LockUnavailableError(waiter.name, SHUTTING_DOWN));
    }
    if (whom !== 'everyone') return;
    this.localLocks.stopTimers();
    for (const log of [this.holdLog, this.waitLog]) log.close();
  }

  /** Removes the empty folders that closing the session would leave behind. */
  tidyUp(): Promise<void> {
    return this.localLocks.tidyUp();
  }

  refusalFor(caller: Caller): string | undefined {
    return this.refusing === 'new work' && caller.isEnclosed() ? undefined : this.refusal;
  }

  onLost(lock: HeldLock, reason: string): void {
    const hold = this.holds.get(lock);
    const holder = hold ? `. Its holder was ${describeHolder(hold)}` : '';
    this.reporter.log('error', `${describeLock(lock.name)} was lost: ${reason}${holder}`);
    this.reporter.emit({ type: 'lost', name: lock.name, reason });
  }

  onReleased(lock: HeldLock): void {
    const hold = this.holds.get(lock)!;
    const holdTime = monotonicNow() - lock.acquiredAt;
    this.holds.delete(lock);
    this.tokenHabits.record(hold.site, lock.wasAskedForToken);
    this.holdLog.onReleased(hold, holdTime);
    hold.trace?.end();
    this.reporter.emit({ type: 'released', name: lock.name, holdTime });
    for (const listener of hold.releaseListeners ?? []) listener();
  }

  /**
   * Waits until the lock is held for certain, then runs the work under it, or hands it to the caller.
   *
   * @param waitedBefore How long the call was kept from coming here.
   */
  protected async whenHeld(call: Call, work: Work<unknown> | undefined, waitedBefore = 0): Promise<unknown> {
    const site = call.method ?? work;
    const acquisition = new Acquisition(this, call, currentScope(), this.tokenHabits.asked(site));
    for (;;) {
      const watch = this.waitLog.watchNested(acquisition, site);
      let hold: Hold;
      try {
        hold = this.register(await acquisition.takeAll(), acquisition, site, waitedBefore);
      } catch (error) {
        throw this.fail(acquisition, site, waitedBefore, error);
      } finally {
        clearTimeout(watch);
      }
      const { lock } = hold;
      // No await may come between this check and the handler: other handlers could block in it.
      while (lock.isInDoubt) await lock.settleDoubt();
      if (!lock.lost) {
        if (work) return await runHandler(hold, acquisition.outer, work, this.reporter);
        lock.adoptContext();
        lock.limitTo(call.holdTimeout);
        return lock;
      }
      await lock.release();
      if (monotonicNow() >= acquisition.deadline) {
        const error = new LockUnavailableError(lock.name, 'it was lost as it was granted', lock.lost);
        throw this.fail(acquisition, site, waitedBefore, error);
      }
    }
  }

  /** Tells subscribers of a wait that has ended without the lock, and returns how it ended. */
  protected emitFailure(call: Call, waitTime: number, error: unknown): 'cancelled' | 'timedOut' | 'unavailable' {
    const name = nameOf(call);
    const isCancelled = call.signal?.aborted && error === call.signal.reason;
    const type = isCancelled ? 'cancelled' : error instanceof LockTimeoutError ? 'timedOut' : 'unavailable';
    if (type !== 'unavailable') this.reporter.emit({ type, name, waitTime });
    else
      this.reporter.emit({ type, name, waitTime, reason: error instanceof LockError ? error.detail : String(error) });
    return type;
  }

  private register(grants: Grant | Grant[], { call, startedAt }: Acquisition, site: Site, waitedBefore: number): Hold {
    const lock = new HeldLock(call, Array.isArray(grants) ? grants : [grants], this);
    const hold: Hold = { lock, call, site, trace: this.reporter.trace(lock) };
    this.holds.set(lock, hold);
    this.holdLog.onAcquired(hold);
    this.reporter.emit({ type: 'acquired', name: lock.name, waitTime: waitedBefore + lock.acquiredAt - startedAt });
    return hold;
  }

  /** Reports the error, and returns it. */
  private fail(acquisition: Acquisition, site: Site, waitedBefore: number, error: unknown): unknown {
    const waitTime = waitedBefore + monotonicNow() - acquisition.startedAt;
    if (this.emitFailure(acquisition.call, waitTime, error) === 'timedOut') {
      this.waitLog.onTimeout(acquisition, site, (error as LockTimeoutError).lockName, waitTime);
    }
    return error;
  }
}
