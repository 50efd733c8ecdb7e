// Finds what others have wrapped around a locked method, and puts the lock around that too. Otherwise a transaction
// that is written above the lock would commit after the release.
import {
  copyMetadata,
  declaredOn,
  type LockedMethod,
  type Method,
  overrides,
  ownMethod,
  prototypesOf,
} from './locked-methods';
import { isLocking, lockWrapper } from './locking-function';

/** Sets the descriptor's value, and encloses each wrapper that a decorator further up assigns to it. */
export function encloseLaterDecorators(
  prototype: object,
  key: string | symbol,
  descriptor: object,
  locking: Method,
): void {
  let assigned = locking;
  let enclosed = locking;
  Object.defineProperty(descriptor, 'value', {
    configurable: true,
    enumerable: true,
    // On each read, because a decorator may give its wrapper a guard or a route after it has assigned it.
    get: () => copyMetadata(assigned, enclosed),
    set(wrapper: Method) {
      assigned = wrapper;
      enclosed = enclose(wrapper, locksOn(prototype, key));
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
      const enclosed = wrapper && enclose(wrapper, locks);
      if (enclosed !== wrapper) Reflect.defineProperty(owner, key, { value: enclosed });
    }
  }
}

function locksOn(prototype: object, key: string | symbol): LockedMethod[] {
  return declaredOn(prototype).filter((method) => method.key === key);
}

/** No lock moves past one that stays in its place: taking them in another order than written could deadlock. */
function enclose(wrapper: Method, locks: LockedMethod[]): Method {
  if (isLocking(wrapper)) return wrapper;
  const moving = locks.slice(locks.findLastIndex(({ options }) => options.outermost === false) + 1);
  return moving.reduce((inner, method) => lockWrapper(method, inner), wrapper);
}
