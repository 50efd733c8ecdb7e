import { isObservable } from 'rxjs';
import { describeLock, LockLostError, LockTimeoutError, LockUnavailableError } from '../errors';
import { monotonicNow } from '../zookeeper/clock';
import type { Connection } from '../zookeeper/connection';
import { type Call, nameOf } from './call';
import { currentScope, heldScope, runInScope, type Scope } from './context';
import type { Reporter } from './events';
import type { Grant } from './local/grant';
import { HeldLock, type LockOwner, releaseAll } from './held-lock';
import { lockPath } from './format/layout';
import { Lines } from './local/lines';
import { canShare } from './recipes/queue-rule';
import type { Wait, Waiter } from './local/waiting-room';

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
    return this.serve(call) as Promise<HeldLock>;
  }

  run<T>(call: Call, work: (lock: HeldLock) => T | Promise<T>): Promise<T> {
    return this.serve(call, work) as Promise<T>;
  }

  /** Makes this process lose the lock, as an outage would. Returns whether it held it. */
  forfeit(root: string, name: string, reason: string): boolean {
    const path = lockPath(root, name);
    const turns = [...this.held.keys()].flatMap(({ grants }) => grants.map(({ turn }) => turn));
    const nodes = turns.filter((turn) => turn.path === path && !turn.node.isRemoving).map(({ node }) => node);
    for (const node of nodes) node.lose(reason);
    return nodes.length > 0;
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

  /** One function from the wait to the release, because each suspended async function adds to a waiter's memory. */
  private async serve(call: Call, work?: (lock: HeldLock) => unknown): Promise<unknown> {
    const { names } = call;
    const outer = currentScope();
    const startedAt = monotonicNow();
    const deadline = startedAt + call.waitTimeout;
    let lock: HeldLock;
    for (;;) {
      const grants: Grant[] = [];
      try {
        while (grants.length < names.length) grants.push(await this.take(call, names[grants.length]!, deadline, outer));
      } catch (error) {
        if (grants.length > 0) await releaseAll(grants);
        const waitTime = monotonicNow() - startedAt;
        if (error instanceof LockTimeoutError) this.reporter.emit({ type: 'timedOut', name: nameOf(call), waitTime });
        throw error;
      }
      lock = new HeldLock(nameOf(call), grants, this);
      this.held.set(lock, undefined);
      this.reporter.emit({ type: 'acquired', name: lock.name, waitTime: lock.acquiredAt - startedAt });
      // No await may come between this check and the handler: other handlers could block in it.
      while (lock.isInDoubt) await lock.settleDoubt();
      if (!lock.lost) break;
      await lock.release();
      if (monotonicNow() >= deadline)
        throw new LockUnavailableError(lock.name, `lost as it was granted (${lock.lost})`);
    }
    if (!work) return lock;

    const scope: Scope = { lock, outer };
    let result: unknown;
    try {
      result = await runInScope(scope, work);
    } finally {
      // Or a handler that starts its own next run would keep all earlier runs in memory.
      scope.outer = heldScope(scope.outer);
      await lock.release();
    }
    if (lock.lost) throw new LockLostError(lock.name, lock.lost, result);
    // The first test spares a result that is a proxy, and throws on properties that it does not know.
    if ('lift' in Object(result) && isObservable(result)) throw lateObservableError(lock.name);
    return result;
  }

  private take(call: Call, name: string, deadline: number, outer: Scope | undefined): Grant | Promise<Grant> {
    call.signal?.throwIfAborted();
    const isFinishing = this.refusing === 'new work' && heldScope(outer) !== undefined;
    if (this.refusal && !isFinishing) throw new LockUnavailableError(name, this.refusal);

    const path = lockPath(call.root, name);
    const host = outer && this.findEnclosing(path, outer);
    const enclosedBy = host ? 'same' : outer && 'other';
    const timeLeft = Math.ceil(deadline - monotonicNow());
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

function lateObservableError(name: string): TypeError {
  return new TypeError(
    `${describeLock(name)} was released before its handler's Observable could run. Declare the method as returning ` +
      'Observable<…>, without async and with Observable imported as a value, or return lastValueFrom(…).',
  );
}
