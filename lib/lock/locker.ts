import { LockTimeoutError, LockUnavailableError } from '../errors';
import { monotonicNow } from '../zookeeper/clock';
import type { Connection } from '../zookeeper/connection';
import { Acquisition, type AcquisitionOwner } from './acquisition';
import { type Call, nameOf } from './call';
import { currentScope } from './context';
import type { Reporter } from './events';
import { lockPath } from './format/layout';
import { runHandler, type Work } from './handler';
import { HeldLock } from './held-lock';
import { TokenHabits } from './local/fencing';
import type { Grant } from './local/grant';
import { LocalLocks } from './local/local-locks';
import type { AnyWaiter, Caller } from './local/waiter';

export const MAX_WAITERS = 200_000;
export const SHUTTING_DOWN = 'the application is shutting down';

interface Holder {
  /** The place in the code that made the call; see `TokenHabits`. */
  readonly site: unknown;
  releaseListeners?: (() => void)[];
}

/** Takes a call from its names to a held lock, and knows every holder and waiter of the process. */
export class Locker implements AcquisitionOwner {
  readonly localLocks: LocalLocks;
  readonly waiters = new Set<AnyWaiter>();
  private readonly held = new Map<HeldLock, Holder>();
  private readonly tokenHabits = new TokenHabits();
  private refusing: 'nobody' | 'new work' | 'everyone' = 'nobody';

  constructor(
    readonly connection: Connection,
    readonly reporter: Reporter,
  ) {
    this.localLocks = new LocalLocks(connection);
  }

  /** Why a new call would be refused at once, if it would. */
  get refusal(): string | undefined {
    if (this.refusing !== 'nobody') return SHUTTING_DOWN;
    return this.waiters.size >= MAX_WAITERS ? `${MAX_WAITERS} calls are waiting already` : undefined;
  }

  get heldCount(): number {
    return this.held.size;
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
    const grants = [...this.held.keys()].flatMap((lock) => (lock.lost ? [] : (lock.grantFor(path, this) ?? [])));
    for (const grant of grants) grant.forfeit(reason);
    return grants.length > 0;
  }

  /** Resolves when the locks that are held now have been released. */
  async awaitHolders(): Promise<void> {
    const releaseOf = (holder: Holder): Promise<void> =>
      new Promise((resolve) => (holder.releaseListeners ??= []).push(resolve));
    await Promise.all([...this.held.values()].map(releaseOf));
  }

  /** `'new work'` spares calls from running handlers, which may need further locks to finish. */
  refuse(whom: 'new work' | 'everyone'): void {
    if (this.refusing !== 'everyone') this.refusing = whom;
    for (const waiter of this.waiters) {
      if (this.refusalFor(waiter.caller)) waiter.dismiss(new LockUnavailableError(waiter.name, SHUTTING_DOWN));
    }
  }

  /** Removes the empty folders that closing the session would leave behind. */
  tidyUp(): Promise<void> {
    return this.localLocks.tidyUp();
  }

  refusalFor(caller: Caller): string | undefined {
    return this.refusing === 'new work' && caller.isEnclosed() ? undefined : this.refusal;
  }

  onLost({ name }: HeldLock, reason: string): void {
    this.reporter.emit({ type: 'lost', name, reason });
  }

  onReleased(lock: HeldLock): void {
    const { site, releaseListeners } = this.held.get(lock)!;
    this.held.delete(lock);
    this.tokenHabits.record(site, lock.wasAskedForToken);
    this.reporter.emit({ type: 'released', name: lock.name, holdTime: monotonicNow() - lock.acquiredAt });
    for (const listener of releaseListeners ?? []) listener();
  }

  /** Waits until the lock is held for certain, then runs the work under it, or hands it to the caller. */
  private async whenHeld(call: Call, work: Work<unknown> | undefined): Promise<unknown> {
    const site = call.method ?? work;
    const acquisition = new Acquisition(this, call, currentScope(), this.tokenHabits.asked(site));
    for (;;) {
      let lock: HeldLock;
      try {
        lock = this.register(acquisition, site, await acquisition.takeAll());
      } catch (error) {
        this.reportFailure(acquisition, error);
        throw error;
      }
      // No await may come between this check and the handler: other handlers could block in it.
      while (lock.isInDoubt) await lock.settleDoubt();
      if (!lock.lost) {
        if (work) return await runHandler({ lock, outer: acquisition.outer }, work, call.holdTimeout);
        lock.adoptContext();
        lock.limitTo(call.holdTimeout);
        return lock;
      }
      await lock.release();
      if (monotonicNow() >= acquisition.deadline) {
        throw new LockUnavailableError(lock.name, 'it was lost as it was granted', lock.lost);
      }
    }
  }

  private register({ call, startedAt }: Acquisition, site: unknown, grants: Grant | Grant[]): HeldLock {
    const lock = new HeldLock(call, Array.isArray(grants) ? grants : [grants], this);
    this.held.set(lock, { site });
    this.reporter.emit({ type: 'acquired', name: lock.name, waitTime: lock.acquiredAt - startedAt });
    return lock;
  }

  private reportFailure({ call, startedAt }: Acquisition, error: unknown): void {
    const waitTime = monotonicNow() - startedAt;
    if (error instanceof LockTimeoutError) this.reporter.emit({ type: 'timedOut', name: nameOf(call), waitTime });
  }
}
