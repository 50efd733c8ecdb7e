import { describeLock, LockLostError, LockTimeoutError, LockUnavailableError } from '../errors';
import { monotonicNow } from '../zookeeper/clock';
import type { Connection } from '../zookeeper/connection';
import type { Call } from './call';
import { currentScope, heldScope, runInScope, type Scope } from './context';
import type { Reporter } from './events';
import type { Grant } from './grant';
import { HeldLock, type LockOwner, releaseAll } from './held-lock';
import { lockPath } from './layout';
import { Lines } from './lines';
import { canShare } from './queue-rule';
import type { Wait, Waiter } from './waiting-room';

export const MAX_WAITERS = 200_000;
export const SHUTTING_DOWN = 'the application is shutting down';

/** Takes a call from its names to a held lock, and knows every holder and waiter of the process. */
export class Locker implements LockOwner {
  /** Each held lock, with whoever waits for its release. */
  private readonly held = new Map<HeldLock, (() => void)[] | undefined>();
  private readonly waiters = new Set<Waiter>();
  private readonly lines: Lines;
  private refusing: 'nobody' | 'new work' | 'everyone' = 'nobody';

  constructor(
    readonly connection: Connection,
    readonly reporter: Reporter,
  ) {
    this.lines = new Lines(connection);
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
    return this.obtain(call, currentScope(), (lock) => lock);
  }

  async run<T>(call: Call, work: (lock: HeldLock) => T | Promise<T>): Promise<T> {
    const outer = currentScope();
    let scope: Scope | undefined;
    let result: T;
    try {
      result = await this.obtain(call, outer, (lock) => runInScope((scope = { lock, outer }), work));
    } finally {
      if (scope) {
        // Or a handler that starts its own next run would keep all earlier runs in memory.
        scope.outer = heldScope(scope.outer);
        await scope.lock.release();
      }
    }
    if (scope?.lock.lost) throw new LockLostError(scope.lock.name, scope.lock.lost, result);
    return result;
  }

  /** Resolves when the locks that are held now have been released. */
  async awaitHolders(): Promise<void> {
    const releaseOf = ([lock, listeners = []]: [HeldLock, (() => void)[] | undefined]): Promise<void> =>
      new Promise((resolve) => this.held.set(lock, [...listeners, resolve]));
    await Promise.all([...this.held].map(releaseOf));
  }

  /** `'new work'` spares calls from running handlers, which may need further locks to finish. */
  refuse(whom: 'new work' | 'everyone'): void {
    if (this.refusing !== 'everyone') this.refusing = whom;
    for (const waiter of this.waiters) {
      const { name, enclosedBy } = waiter.wait;
      if (whom === 'everyone' || !enclosedBy)
        waiter.room.dismiss(waiter, new LockUnavailableError(name, SHUTTING_DOWN));
    }
  }

  onLost({ name }: HeldLock, reason: string): void {
    this.reporter.emit({ type: 'lost', name, reason });
  }

  onReleased(lock: HeldLock): void {
    const listeners = this.held.get(lock);
    this.held.delete(lock);
    this.reporter.emit({ type: 'released', name: lock.name, holdTime: monotonicNow() - lock.acquiredAt });
    if (listeners) for (const listener of listeners) listener();
  }

  /** A grant that is lost before `use` could be called is not the caller's concern: it waits again. */
  private async obtain<T>(call: Call, outer: Scope | undefined, use: (lock: HeldLock) => T | Promise<T>): Promise<T> {
    const { names, waitTimeout } = call;
    const name = names.length === 1 ? names[0]! : names.join(', ');
    const startedAt = monotonicNow();
    const timeLeft = (): number => Math.ceil(startedAt + waitTimeout - monotonicNow());
    for (;;) {
      const grants: Grant[] = [];
      try {
        for (const each of names) grants.push(await this.take(call, each, timeLeft(), outer));
      } catch (error) {
        if (grants.length > 0) await releaseAll(grants);
        const waitTime = monotonicNow() - startedAt;
        if (error instanceof LockTimeoutError) this.reporter.emit({ type: 'timedOut', name, waitTime });
        throw error;
      }
      const lock = new HeldLock(name, grants, this);
      this.held.set(lock, undefined);
      this.reporter.emit({ type: 'acquired', name, waitTime: lock.acquiredAt - startedAt });
      const outcome = lock.whenCertain(() => (lock.lost ? undefined : { value: use(lock) }));
      const used = outcome instanceof Promise ? await outcome : outcome;
      if (used) return used.value;
      await lock.release();
      if (timeLeft() <= 0) throw new LockUnavailableError(name, `it was lost as it was granted (${lock.lost})`);
    }
  }

  private take(call: Call, name: string, timeLeft: number, outer: Scope | undefined): Grant | Promise<Grant> {
    call.signal?.throwIfAborted();
    const isFinishing = this.refusing === 'new work' && heldScope(outer) !== undefined;
    if (this.refusal && !isFinishing) throw new LockUnavailableError(name, this.refusal);

    const path = lockPath(call.root, name);
    const host = outer && this.findEnclosing(path, outer);
    const enclosedBy = host ? 'same' : outer && 'other';
    const wait: Wait = { call, name, timeLeft, enclosedBy, connection: this.connection, everyone: this.waiters };
    if (!host || !call.reentrant) return this.lines.join(path, wait);

    const { mode } = host.turn;
    if (mode !== 'exclusive' && !canShare(mode, call.mode)) {
      const held = mode === 'shared' ? 'its read side' : 'one of its permits';
      throw new Error(`${describeLock(name)} cannot be upgraded: the enclosing call holds only ${held}`);
    }
    return host.enter(wait);
  }

  private findEnclosing(path: string, innermost: Scope): Grant | undefined {
    for (let scope = heldScope(innermost); scope; scope = heldScope(scope.outer)) {
      const grant = scope.lock.isOwnedBy(this) ? scope.lock.grants.find(({ turn }) => turn.path === path) : undefined;
      if (grant) return grant;
    }
    return undefined;
  }
}
