// What the decorator leaves on a class, for the module to find.
import 'reflect-metadata';
import type { LockName } from '../lock/format/names';
import type { checkDecoratorOptions } from '../runtime/settings';
import type { ZookeeperLockService } from '../zookeeper-lock.service';

/** The property through which a locked method reaches the service. Nest prints the text when it cannot inject it. */
export const LOCK_SERVICE = Symbol('@DistributedLock needs ZookeeperLockModule.forRoot() in the imports of the app');

export interface LockHost {
  [LOCK_SERVICE]?: ZookeeperLockService;
}

export interface LockedMethod {
  key: string | symbol;
  /** As it was given to the decorator. */
  name: LockName | ((...args: never[]) => LockName);
  options: ReturnType<typeof checkDecoratorOptions>;
  returnsObservable: boolean;
}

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
