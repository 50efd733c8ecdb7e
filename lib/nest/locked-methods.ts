// What the decorator leaves on a class, for the module to find.
import 'reflect-metadata';
import { AsyncLocalStorage } from 'node:async_hooks';
import type { OncePerTick } from '../jobs/once-per-tick';
import type { ZookeeperLockService } from '../zookeeper-lock.service';

/** The property through which a locked method reaches the service. Nest prints the text when it cannot inject it. */
export const LOCK_SERVICE = Symbol('@DistributedLock needs ZookeeperLockModule.forRoot() in the imports of the app');

export interface LockHost {
  [LOCK_SERVICE]?: ZookeeperLockService;
}

export interface LockedMethod {
  key: string | symbol;
  oncePerTick?: boolean;
  isExclusive: boolean;
  returnsObservable: boolean;
}

/** A call that the scheduler made. The first lock on that method takes `job`, so that later calls are ordinary. */
export interface Tick {
  /** The class, not the object: the scheduler may hold a tracing proxy that calls the method on the bare object. */
  readonly type: unknown;
  readonly key: string | symbol;
  job?: OncePerTick;
}

export const ticks = new AsyncLocalStorage<Tick>();

const LOCKED_METHODS = Symbol('locked methods');

export function lockedMethodsOf(instance: unknown): readonly LockedMethod[] {
  const isObject = typeof instance === 'object' && instance !== null;
  return (isObject && (Reflect.getMetadata(LOCKED_METHODS, instance) as LockedMethod[] | undefined)) || [];
}

export function addLockedMethod(prototype: object, method: LockedMethod): void {
  Reflect.defineMetadata(LOCKED_METHODS, [...lockedMethodsOf(prototype), method], prototype);
}

/** Makes a wrapper look like the method to guards, Swagger and the scheduler. */
export function copyMetadata<T extends object>(method: object, wrapper: T): T {
  for (const key of Reflect.getOwnMetadataKeys(method)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, method), wrapper);
  }
  for (const property of ['name', 'length']) {
    Object.defineProperty(wrapper, property, { value: Reflect.get(method, property) });
  }
  return wrapper;
}
