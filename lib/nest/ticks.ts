import { AsyncLocalStorage } from 'node:async_hooks';
import type { Call } from '../lock/call';
import type { LockedMethod } from './locked-methods';

/** Runs the work if this call is a tick of the method's job, and this replica's to run. */
export type TickRunner = (call: Call, work: () => unknown) => Promise<unknown>;

const ticks = new AsyncLocalStorage<Tick>();

/** A call that the scheduler made. The first lock on that method takes it, so that later calls are ordinary. */
export class Tick {
  #runner?: TickRunner;

  constructor(
    /** The class, not the object: the scheduler may hold a tracing proxy that calls the method on the bare object. */
    private readonly type: unknown,
    private readonly key: string | symbol,
    runner: TickRunner,
  ) {
    this.#runner = runner;
  }

  during<T>(call: () => T): T {
    return ticks.run(this, call);
  }

  take(instance: object, key: string | symbol): TickRunner | undefined {
    if (this.type !== instance.constructor || this.key !== key) return undefined;
    const runner = this.#runner;
    this.#runner = undefined;
    return runner;
  }
}

/** `undefined` for an ordinary call. */
export function takeTick(instance: object, { key, options }: LockedMethod): TickRunner | undefined {
  return options.oncePerTick === false ? undefined : ticks.getStore()?.take(instance, key);
}
