// What the decorator leaves on a class, for the module to find.
import 'reflect-metadata';
import type { LockName } from '../lock/format/names';
import type { checkDecoratorOptions } from '../runtime/settings';
import type { ZookeeperLockService } from '../zookeeper-lock.service';

/** The property through which a locked method reaches the service. Nest prints the text when it cannot inject it. */
export const LOCK_SERVICE = Symbol('@DistributedLock needs ZookeeperLockModule.forRoot() in the imports of the app');

/** Metadata on each function that takes a lock. Wrappers copy it with the rest, which tells them from overrides. */
export const LOCKS_INSIDE = Symbol('locks inside');

const LOCKED_METHODS = Symbol('locked methods');

export interface LockedInstance {
  [LOCK_SERVICE]?: ZookeeperLockService;
}

export type Method<Result = unknown> = (this: unknown, ...args: unknown[]) => Result;

/** One use of `@DistributedLock`. */
export interface LockedMethod {
  key: string | symbol;
  /** `Class.method`. */
  label: string;
  /** As it was given to the decorator. */
  name: LockName | Method<LockName>;
  options: ReturnType<typeof checkDecoratorOptions>;
  returnsObservable: boolean;
}

export function addLockedMethod(prototype: object, method: LockedMethod): void {
  Reflect.defineMetadata(LOCKED_METHODS, [...declaredOn(prototype), method], prototype);
}

/** The locks that are written in one class, the lowest decorator of a method first. */
export function declaredOn(prototype: object): readonly LockedMethod[] {
  return (Reflect.getOwnMetadata(LOCKED_METHODS, prototype) as LockedMethod[] | undefined) ?? [];
}

export function hasLockedMethods(instance: unknown): instance is LockedInstance {
  return typeof instance === 'object' && instance !== null && Reflect.hasMetadata(LOCKED_METHODS, instance);
}

/** The locks of the methods that the object has, whichever of its classes they come from. */
export function lockedMethodsOf(instance: unknown): readonly LockedMethod[] {
  if (!hasLockedMethods(instance)) return [];
  let methods: LockedMethod[] = [];
  for (const prototype of prototypesOf(instance)) {
    const declared = declaredOn(prototype);
    const inherited = methods.filter(({ key }) => !declared.some((method) => method.key === key));
    methods = inherited.flatMap((method) => (overrides(prototype, method.key) ? behindOverride(method) : method));
    methods.push(...declared);
  }
  return methods;
}

/** The base class's first. */
export function prototypesOf(instance: object): object[] {
  const prototype = Object.getPrototypeOf(instance) as object | null;
  return prototype ? [...prototypesOf(prototype), prototype] : [];
}

export function ownMethod(owner: object, key: string | symbol): Method | undefined {
  const value: unknown = Object.getOwnPropertyDescriptor(owner, key)?.value;
  return typeof value === 'function' ? (value as Method) : undefined;
}

/** Whether a subclass has a method of its own under this key, rather than a wrapper of the inherited one. */
export function overrides(prototype: object, key: string | symbol): boolean {
  const method = ownMethod(prototype, key);
  return method !== undefined && !Reflect.hasMetadata(LOCKS_INSIDE, method);
}

/**
 * An override without a lock takes on none of the base method's demands. But if it is scheduled and calls `super`,
 * its calls must still count as ticks, or every replica would run each one.
 */
function behindOverride(method: LockedMethod): LockedMethod[] {
  const { oncePerTick, catchUp: _1, rerunIfInterrupted: _2, ...options } = method.options;
  const canRunTicks = oncePerTick !== false && !options.shared && !options.permits && !method.returnsObservable;
  return canRunTicks ? [{ ...method, options }] : [];
}

/** Makes a wrapper look like the method to guards, Swagger and the scheduler. It keeps the metadata that it has. */
export function copyMetadata<T extends object>(method: object, wrapper: T): T {
  for (const key of Reflect.getOwnMetadataKeys(method)) {
    if (!Reflect.hasOwnMetadata(key, wrapper))
      Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, method), wrapper);
  }
  for (const property of ['name', 'length']) {
    Object.defineProperty(wrapper, property, { value: Reflect.get(method, property) });
  }
  return wrapper;
}
