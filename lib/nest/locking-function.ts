// The functions that stand in for a locked method. The one around its body always stays, so that every path to the body
// is locked. Each wrapper gets another around it; the first that a call meets takes the lock, and the others enter it.
import type { Call } from '../lock/call';
import { currentLock } from '../lock/context';
import { checkNames } from '../lock/format/names';
import type { HeldLock } from '../lock/held-lock';
import type { Runtime } from '../runtime/runtime';
import { toCall } from '../runtime/settings';
import type { ZookeeperLockService } from '../zookeeper-lock.service';
import { asCurrentLock, Enclosure, outsideEnclosures, type Work } from './enclosure';
import {
  copyMetadata,
  LOCK_SERVICE,
  type LockedInstance,
  type LockedMethod,
  LOCKS_INSIDE,
  type Method,
} from './locked-methods';
import { relayUnderLock } from './locked-observable';
import { takeTick } from './ticks';

const lockingFunctions = new WeakSet<Method>();

export function isLocking(method: Method): boolean {
  return lockingFunctions.has(method);
}

/** Locks the function that the decorator is written on. */
export function lockMethod(method: LockedMethod, body: Method): Method {
  return new Layer(method, body, 'body').toFunction();
}

/**
 * Locks a function that someone has wrapped around a locked one.
 *
 * @param owner The object, if the wrapper is its own property. It may then be bound, and be called without `this`.
 */
export function lockWrapper(method: LockedMethod, wrapper: Method, owner?: LockedInstance): Method {
  return new Layer(method, wrapper, 'wrapper', owner).toFunction();
}

class Layer {
  /** For each application, the part of a call that does not depend on the arguments. */
  private readonly defaults = new WeakMap<Runtime, Call>();

  constructor(
    private readonly method: LockedMethod,
    private readonly inner: Method,
    private readonly around: 'body' | 'wrapper',
    private readonly owner?: LockedInstance,
  ) {}

  /** A proxy, so that what hangs on the inner function, such as a cache's `clear()` or a spy's calls, stays in reach. */
  toFunction(): Method {
    const locking = new Proxy(this.inner, { apply: (_, receiver, args) => this.invoke(receiver, args) });
    lockingFunctions.add(locking);
    Reflect.defineMetadata(LOCKS_INSIDE, true, locking);
    return copyMetadata(this.inner, locking);
  }

  private invoke(receiver: LockedInstance, args: unknown[]): unknown {
    const instance = this.owner && !receiver?.[LOCK_SERVICE] ? this.owner : receiver;
    const callInner = (): unknown => this.inner.apply(receiver, args);
    if (this.method.returnsObservable) {
      return relayUnderLock(
        () => this.signalOf(instance, args),
        (work, signal) => this.runLocked(instance, args, work, signal),
        callInner,
      );
    }
    // Not async, which would add to each waiter's memory.
    try {
      return this.runLocked(instance, args, callInner);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private runLocked(instance: LockedInstance, args: unknown[], work: Work, signal?: AbortSignal): Promise<unknown> {
    const { method, inner } = this;
    const { runtime } = this.serviceOf(instance);
    // In each layer, because a wrapper may change the arguments. The body must hold the lock for those that it gets.
    const names = checkNames(typeof method.name === 'function' ? method.name.apply(instance, args) : method.name);

    const take = (locked: Work): Promise<unknown> => {
      const call = { ...this.defaultsFor(runtime), names, signal: signal ?? this.signalOf(instance, args) };
      const runTick = takeTick(instance, method);
      if (runTick) return runTick(call, () => locked(currentLock() as HeldLock));
      return runtime.locker?.run(call, locked) ?? runtime.start().then((locker) => locker.run(call, locked));
    };

    const enclosure = Enclosure.find(method, runtime, names);
    if (this.around === 'wrapper') {
      const open = (): Promise<unknown> => Enclosure.open(method, runtime, names, take, work);
      return enclosure?.enter(inner, work, open) ?? open();
    }
    const body = outsideEnclosures(method, work);
    // Of stacked locks, the lowest is the current one.
    return enclosure?.enter(inner, isLocking(inner) ? body : asCurrentLock(body), () => take(body)) ?? take(body);
  }

  private serviceOf(instance: LockedInstance | undefined): ZookeeperLockService {
    const service = instance?.[LOCK_SERVICE];
    if (service) return service;
    throw new Error(
      `${this.method.label} has @DistributedLock, but no lock service: Nest did not create this object, has not ` +
        'finished creating it, or the method was called without its object. It was not run.',
    );
  }

  private defaultsFor(runtime: Runtime): Call {
    let call = this.defaults.get(runtime);
    if (!call) {
      const { label, options } = this.method;
      const { oncePerTick: _1, catchUp: _2, rerunIfInterrupted: _3, outermost: _4, signal: _5, ...given } = options;
      call = { ...toCall(runtime.settings, 'any', given), method: label };
      this.defaults.set(runtime, call);
    }
    return call;
  }

  private signalOf(instance: LockedInstance, args: unknown[]): AbortSignal | undefined {
    const { label, options } = this.method;
    const signal = options.signal?.apply(instance, args);
    if (signal === undefined || typeof signal?.throwIfAborted === 'function') return signal;
    throw new TypeError(`The signal function of ${label} must return an AbortSignal or undefined`);
  }
}
