import { AsyncLocalStorage } from 'node:async_hooks';
import { LockLostError } from '../errors';
import { currentLock, currentScope, runInScope } from '../lock/context';
import type { HeldLock } from '../lock/held-lock';
import type { Runtime } from '../runtime/runtime';
import type { LockedMethod, Method } from './locked-methods';

/** Runs under a lock. It gets the enclosure if the lock is not its own, but was taken further out. */
export type Work = (lock: HeldLock, enclosure?: Enclosure) => unknown;

/** Waits for the lock, and runs the work under it. */
type Take = (work: Work) => Promise<unknown>;

/** Where the calling code is: in this enclosure, and inside these of the method's wrappers. */
interface Position {
  enclosure: Enclosure;
  wrappers: readonly Method[];
}

/** At most one for each locked method. */
const positions = new AsyncLocalStorage<readonly Position[]>();

/** A lock that one call took outside a method's wrappers. Their calls inward run under it, and do not take it again. */
export class Enclosure {
  private isOpen = true;
  /** The calls inward that have not ended. None of these promises rejects. */
  private readonly running = new Set<Promise<unknown>>();
  /** The latest of them, for each wrapper and for the body. */
  private readonly lastCalls = new Map<Method, Promise<unknown>>();
  private interruption?: string;

  private constructor(
    readonly method: LockedMethod,
    private readonly runtime: Runtime,
    private readonly names: ReadonlySet<string>,
    private readonly lock: HeldLock,
  ) {}

  /** Takes the lock, and runs the outermost wrapper under it. */
  static open(method: LockedMethod, runtime: Runtime, names: string[], take: Take, wrapper: Work): Promise<unknown> {
    return new Promise((resolve, reject) => {
      take((lock) => new Enclosure(method, runtime, new Set(names), lock).hold(wrapper, resolve)).then(resolve, reject);
    });
  }

  /** The one that the calling code is in, if it holds all of these names. */
  static find(method: LockedMethod, runtime: Runtime, names: readonly string[]): Enclosure | undefined {
    const enclosure = positionIn(method)?.enclosure;
    return enclosure?.covers(runtime, names) ? enclosure : undefined;
  }

  /**
   * Runs a wrapper or the body, one call of each at a time. A wrapper further out may start a second attempt while the
   * first still runs, and the second's transaction must not begin before the first's has committed.
   *
   * @param takeAnew Runs the call in place of us, if the lock has been released by its turn.
   */
  enter(callee: Method, work: Work, takeAnew: () => Promise<unknown>): Promise<unknown> {
    const { wrappers } = positionIn(this.method)!;
    // A retry that calls the method from the top would wait for itself.
    const takesTurn = !wrappers.includes(callee);
    const turn = Promise.resolve(takesTurn ? this.lastCalls.get(callee) : undefined);
    const result = turn.then(() => this.inside([...wrappers, callee], () => this.runIfHeld(work, takeAnew)));
    const forget = (): boolean => this.running.delete(ended);
    const ended: Promise<unknown> = result.then(forget, forget);
    this.running.add(ended);
    if (takesTurn) this.lastCalls.set(callee, ended);
    return result;
  }

  /** Aborts the lock's signal, but not before the wrappers have ended: they may be retrying under the same lock. */
  interrupt(reason: string): void {
    this.interruption = reason;
  }

  covers(runtime: Runtime, names: readonly string[]): boolean {
    // A lost lock still counts: a retry must fail with it, not carry on in the same transaction under a new one.
    const wasReleasedEarly = this.lock.isReleased && !this.lock.lost;
    if (!this.isOpen || wasReleasedEarly || runtime !== this.runtime) return false;
    return names.every((name) => this.names.has(name));
  }

  private async hold(wrapper: Work, answerEarly: (outcome: Promise<unknown>) => void): Promise<unknown> {
    const outcome = (async () => this.inside([], () => wrapper(this.lock)))();
    await outcome.catch(() => {});
    // A wrapper such as a timeout has left the body running. The caller gets its answer now, and the lock stays held.
    if (this.running.size > 0 || this.interruption) answerEarly(outcome);
    while (this.running.size > 0) await Promise.all(this.running);
    this.isOpen = false;
    if (this.interruption) this.lock.interrupt(this.interruption);
    return outcome;
  }

  private async runIfHeld(work: Work, takeAnew: () => Promise<unknown>): Promise<unknown> {
    const { lock } = this;
    // The wrappers may have taken any time. No await may come between this check and the body.
    while (!lock.isReleased && lock.isInDoubt) await lock.settleDoubt();
    if (lock.lost) throw lock.signal.reason;
    if (lock.isReleased) return takeAnew();
    const result = await work(lock, this);
    // The wrappers must see the loss, so that a transaction rolls back and a cache keeps nothing.
    while (!lock.isReleased && lock.isInDoubt) await lock.settleDoubt();
    if (lock.lost) throw new LockLostError(lock.name, lock.lost, result);
    return result;
  }

  private inside<T>(wrappers: readonly Method[], work: () => T): T {
    return positions.run([...othersThan(this.method), { enclosure: this, wrappers }], work);
  }
}

/** A call that the body makes to its own method is a new call, which must wait for the lock like any other. */
export function outsideEnclosures(method: LockedMethod, body: Work): Work {
  if (!positions.getStore()) return body;
  const others = othersThan(method);
  return (lock, enclosure) => positions.run(others, body, lock, enclosure);
}

/** A wrapper may have taken a lock of its own, whose fencing token the body must not get from `currentLock()`. */
export function asCurrentLock(body: Work): Work {
  return (lock, enclosure) =>
    currentLock() === lock
      ? body(lock, enclosure)
      : runInScope({ lock, outer: currentScope() }, () => body(lock, enclosure));
}

function positionIn(method: LockedMethod): Position | undefined {
  return positions.getStore()?.find(({ enclosure }) => enclosure.method === method);
}

function othersThan(method: LockedMethod): Position[] {
  return positions.getStore()?.filter(({ enclosure }) => enclosure.method !== method) ?? [];
}
