import { Inject } from '@nestjs/common';
import type { Observable, ObservableInput } from 'rxjs';
import { checkNames, type LockName } from './lock/format/names';
import { addLockedMethod, copyMetadata, LOCK_SERVICE, type LockHost } from './nest/locked-methods';
import { takeTick } from './nest/ticks';
import { relayUnderLock } from './nest/locked-observable';
import { checkDecoratorOptions, toCall } from './runtime/settings';
import type { DistributedLockOptions } from './zookeeper-lock.options';
import { ZookeeperLockService } from './zookeeper-lock.service';

/** Fits a method that returns a promise or an Observable. A synchronous one could not wait for the lock. */
export type AsyncMethodDecorator = <Method extends (...args: never[]) => PromiseLike<unknown> | Observable<unknown>>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/**
 * Runs the method under a distributed lock. On a `@Cron` or `@Interval` method, one replica runs each tick. A method
 * that is declared to return `Observable` holds the lock from subscription to its end.
 *
 * @param name The lock's name or names, or a function that gets the method's arguments and returns them.
 */
export function DistributedLock(
  // oxlint-disable-next-line typescript/no-explicit-any -- so that a name function needs no annotations
  name: LockName | ((this: any, ...args: any[]) => LockName),
  options: DistributedLockOptions = {},
): AsyncMethodDecorator {
  const checked = checkDecoratorOptions(options);
  const { oncePerTick: _1, catchUp: _2, rerunIfInterrupted: _3, outermost: _4, ...given } = checked;
  const callOptions = Object.keys(given).length > 0 ? given : undefined;
  if (typeof name !== 'function') checkNames(name);
  const nameOf = (host: object, args: unknown[]): LockName =>
    typeof name === 'function' ? name.apply(host, args) : name;

  return (target, key, descriptor) => {
    const method = descriptor?.value as ((...args: unknown[]) => unknown) | undefined;
    const label = `${target.constructor.name}.${String(key)}`;
    if (typeof method !== 'function' || typeof target === 'function') {
      throw new TypeError(`@DistributedLock goes on instance methods, and ${String(key)} is not one`);
    }
    // An interceptor would miss cron jobs and direct calls, and a static service would be wrong with two apps.
    Inject(ZookeeperLockService)(target, LOCK_SERVICE);
    const returnType = Reflect.getMetadata('design:returntype', target, key) as { prototype?: object } | undefined;
    // By shape, because the application's rxjs may be another copy than ours.
    const returnsObservable = returnType?.prototype !== undefined && 'subscribe' in returnType.prototype;
    const locked = { key, name, options: checked, returnsObservable };
    addLockedMethod(target, locked);

    function serviceOf(host: LockHost | undefined): ZookeeperLockService {
      const service = host?.[LOCK_SERVICE];
      if (service) return service;
      throw new Error(
        `${label} has @DistributedLock, but no lock service: Nest did not create this object, has not finished ` +
          'creating it, or the method was called without its object. It was not run.',
      );
    }

    async function lockedPromise(this: LockHost, ...args: unknown[]): Promise<unknown> {
      const service = serviceOf(this);
      const work = (): unknown => method!.apply(this, args);
      const runTick = takeTick(this, locked);
      if (!runTick) return service.withLock(nameOf(this, args), work, callOptions);
      return runTick(service, toCall(service.runtime.settings, nameOf(this, args), callOptions), work);
    }

    function lockedObservable(this: LockHost, ...args: unknown[]): Observable<unknown> {
      return relayUnderLock(
        (work, signal) => serviceOf(this).withLock(nameOf(this, args), work as never, { ...callOptions, signal }),
        () => method!.apply(this, args) as ObservableInput<unknown>,
      );
    }

    descriptor.value = copyMetadata(method, returnsObservable ? lockedObservable : lockedPromise) as never;
  };
}
