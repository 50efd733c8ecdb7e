// Finds what others have wrapped around a locked method, and puts the lock around that too. Otherwise a transaction
// that is written above the lock would commit after the release.
import {
  addLockedMethod,
  copyMetadata,
  declaredOn,
  type LockedInstance,
  type LockedMethod,
  type Method,
  overrides,
  ownMethod,
  prototypesOf,
} from './locked-methods';
import { isLocking, lockMethod, lockWrapper } from './locking-function';

/** Locks the descriptor's value, and encloses each wrapper that a decorator further up assigns to it. */
export function lockDescriptor(prototype: object, method: LockedMethod, descriptor: PropertyDescriptor): void {
  // Between two locks, a wrapper that came in a new descriptor could not be reached later.
  let assigned = lockMethod(method, enclose(descriptor.value as Method, locksOn(prototype, method.key)));
  let enclosed: Method | undefined;
  addLockedMethod(prototype, method);
  const locks = locksOn(prototype, method.key);
  Object.defineProperty(descriptor, 'value', {
    configurable: true,
    enumerable: true,
    // On a read, because a decorator may give its wrapper a guard or a route after it has assigned it.
    get: () => copyMetadata(assigned, (enclosed ??= enclose(assigned, locks))),
    set(wrapper: Method) {
      assigned = wrapper;
      enclosed = undefined;
    },
  });
}

/** Encloses the wrappers that came another way: in a new descriptor, from a class decorator, or during the boot. */
export function encloseWrappers(instance: object): void {
  const prototypes = prototypesOf(instance);
  for (const key of new Set(prototypes.flatMap(declaredOn).map((method) => method.key))) {
    let locks: LockedMethod[] = [];
    for (const owner of [...prototypes, instance]) {
      const declared = locksOn(owner, key);
      if (declared.length > 0 || (owner !== instance && overrides(owner, key))) locks = declared;
      const wrapper = ownMethod(owner, key);
      const enclosed = wrapper && enclose(wrapper, locks, owner === instance ? instance : undefined);
      if (enclosed !== wrapper) Reflect.defineProperty(owner, key, { value: enclosed });
    }
  }
}

function locksOn(prototype: object, key: string | symbol): LockedMethod[] {
  return declaredOn(prototype).filter((method) => method.key === key);
}

/** No lock moves past one that stays in its place: taking them in another order than written could deadlock. */
function enclose(wrapper: Method, locks: LockedMethod[], owner?: LockedInstance): Method {
  if (isLocking(wrapper)) return wrapper;
  const moving = locks.slice(locks.findLastIndex(({ options }) => options.outermost === false) + 1);
  return moving.reduce((inner, method) => lockWrapper(method, inner, owner), wrapper);
}
