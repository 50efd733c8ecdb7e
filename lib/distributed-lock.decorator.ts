import type { Observable } from 'rxjs';
import { checkNames, type LockName } from './lock/format/names';
import type { Method } from './nest/locked-methods';
import { injectService } from './nest/method-binder';
import { lockDescriptor } from './nest/wrappers';
import { checkDecoratorOptions } from './runtime/settings';
import type { DistributedLockOptions } from './zookeeper-lock.options';

// oxlint-disable-next-line typescript/no-explicit-any -- so that a name function needs no annotations
type Unannotated = any;

/**
 * Fits a method that returns a promise or an Observable, and whose parameters suit the name function. A synchronous
 * method could not wait for the lock, and a generator would run after its release.
 */
export type AsyncMethodDecorator<NameArgs extends unknown[] = Unannotated[]> = (
  target: object,
  key: string | symbol,
  descriptor: {
    value?: (...args: never[]) => PromiseLike<unknown> | Observable<unknown>;
    // A descriptor's `set` takes the method's type, so this demands that the name function could be called in its place.
    set?: (nameFunction: (...args: NameArgs) => never) => void;
  },
) => void;

/**
 * Runs the method under a distributed lock, which also encloses decorators that wrap it, such as `@Transactional()`.
 * On a `@Cron` or `@Interval` method, one replica runs each tick. A method that is declared to return `Observable`
 * holds the lock from subscription to its end.
 *
 * @param name The lock's name or names, or a function that gets the method's arguments and returns them.
 */
export function DistributedLock<NameArgs extends Unannotated[] = Unannotated[]>(
  name: LockName | ((this: Unannotated, ...args: NameArgs) => LockName),
  options: DistributedLockOptions = {},
): AsyncMethodDecorator<NameArgs> {
  const checked = checkDecoratorOptions(options);
  if (typeof name !== 'function') checkNames(name);

  return (prototype, key, descriptor) => {
    const body = descriptor?.value as Method | undefined;
    if (typeof body !== 'function' || typeof prototype === 'function') {
      throw new TypeError(`@DistributedLock goes on instance methods, and ${String(key)} is not one`);
    }
    const label = `${prototype.constructor.name}.${String(key)}`;
    const returnType = Reflect.getMetadata('design:returntype', prototype, key) as { prototype?: object } | undefined;
    // By shape, because the application's rxjs may be another copy than ours.
    const returnsObservable = returnType?.prototype !== undefined && 'subscribe' in returnType.prototype;
    if (isGenerator(body)) {
      throw new TypeError(`${label} is a generator, which would run after its lock's release. Use acquire() in it.`);
    }
    const method = { key, label, name: name as Method<LockName> | LockName, options: checked, returnsObservable };
    injectService(prototype);
    lockDescriptor(prototype, method, descriptor);
  };
}

/** By its tag, because `util.types` does not see through the proxy that another decorator may have made of it. */
function isGenerator(body: Method): boolean {
  return String(Reflect.get(body, Symbol.toStringTag)).endsWith('GeneratorFunction');
}
