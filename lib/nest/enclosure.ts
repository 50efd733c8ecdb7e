import { AsyncLocalStorage } from 'node:async_hooks';
import { LockLostError } from '../errors';
import type { HeldLock } from '../lock/held-lock';
import type { Runtime } from '../runtime/runtime';
import type { LockedMethod } from './locked-methods';

/** Runs under a lock. It gets the enclosure if the lock is not its own, but was taken further out. */
export type Work = (lock: HeldLock, enclosure?: Enclosure) => unknown;

/** Waits for the lock, and runs the work under it. */
type Take = (work: Work) => Promise<unknown>;

const enclosures = new AsyncLocalStorage<readonly Enclosure[]>();

/** A lock that one call took outside a method's wrappers. Their calls inward run under it, and do not take it again. */
export class Enclosure {
  private isOpen = true;
  /** The calls inward that have not ended. None of these promises rejects. */
  private readonly running = new Set<Promise<unknown>>();
  private lastBody?: Promise<unknown>;
  private interruption?: string;

  private constructor(
    readonly method: LockedMethod,
    private readonly runtime: Runtime,
    private readonly names: readonly string[],
    private readonly lock: HeldLock,
  ) {}

  /** Takes the lock, and runs the outermost wrapper under it. */
  static open(method: LockedMethod, runtime: Runtime, names: string[], take: Take, wrapper: Work): Promise<unknown> {
    return new Promise((resolve, reject) => {
      take((lock) => new Enclosure(method, runtime, names, lock).hold(wrapper, resolve)).then(resolve, reject);
    });
  }

  /** The one that the calling code is in, if it holds just these names. */
  static find(method: LockedMethod, runtime: Runtime, names: readonly string[]): Enclosure | undefined {
    const enclosure = enclosures.getStore()?.find((candidate) => candidate.method === method);
    return enclosure?.covers(runtime, names) ? enclosure : undefined;
  }

  runWrapper(wrapper: Work): Promise<unknown> {
    const result = (async () => wrapper(this.lock, this))();
    void this.keepLockFor(result);
    return result;
  }

  /** One at a time, because a wrapper may start a second attempt while the first still runs. */
  runBody(body: Work, take: Take): Promise<unknown> {
    const result = this.runBodyAfter(this.lastBody, body, take);
    this.lastBody = this.keepLockFor(result);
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
    return names.length === this.names.length && names.every((name, index) => name === this.names[index]);
  }

  private async hold(wrapper: Work, answerEarly: (outcome: Promise<unknown>) => void): Promise<unknown> {
    const outcome = (async () => enclosures.run([...othersThan(this.method), this], wrapper, this.lock))();
    await outcome.catch(() => {});
    // A wrapper such as a timeout has left the body running. The caller gets its answer now, and the lock stays held.
    if (this.running.size > 0 || this.interruption) answerEarly(outcome);
    while (this.running.size > 0) await Promise.all(this.running);
    this.isOpen = false;
    if (this.interruption) this.lock.interrupt(this.interruption);
    return outcome;
  }

  private async runBodyAfter(previous: Promise<unknown> | undefined, body: Work, take: Take): Promise<unknown> {
    const { lock } = this;
    if (previous) await previous;
    // The wrappers may have taken any time. No await may come between this check and the body.
    while (!lock.isReleased && lock.isInDoubt) await lock.settleDoubt();
    if (lock.lost) throw lock.signal.reason;
    if (lock.isReleased) return take(body);
    const result = await body(lock, this);
    // The wrappers must see the loss, so that a transaction rolls back and a cache keeps nothing.
    while (!lock.isReleased && lock.isInDoubt) await lock.settleDoubt();
    if (lock.lost) throw new LockLostError(lock.name, lock.lost, result);
    return result;
  }

  private keepLockFor(call: Promise<unknown>): Promise<unknown> {
    const forget = (): boolean => this.running.delete(ended);
    const ended: Promise<unknown> = call.then(forget, forget);
    this.running.add(ended);
    return ended;
  }
}

/** A call that the body makes to its own method is a new call, which must wait for the lock like any other. */
export function outsideEnclosures(method: LockedMethod, body: Work): Work {
  if (!enclosures.getStore()) return body;
  const others = othersThan(method);
  return (lock, enclosure) => enclosures.run(others, body, lock, enclosure);
}

function othersThan(method: LockedMethod): Enclosure[] {
  return enclosures.getStore()?.filter((enclosure) => enclosure.method !== method) ?? [];
}
