import { AsyncLocalStorage } from 'node:async_hooks';
import type { OncePerTick } from '../jobs/once-per-tick';
import type { Call } from '../lock/call';
import type { ZookeeperLockService } from '../zookeeper-lock.service';
import type { LockedMethod } from './locked-methods';

/** A call that the scheduler made. The first lock on that method takes `job`, so that later calls are ordinary. */
export interface Tick {
  /** The class, not the object: the scheduler may hold a tracing proxy that calls the method on the bare object. */
  readonly type: unknown;
  readonly key: string | symbol;
  job?: OncePerTick;
}

export const ticks = new AsyncLocalStorage<Tick>();

/** Runs the work if this call is a tick of the method's job, and this replica's to run. */
export type TickRunner = (service: ZookeeperLockService, call: Call, work: () => unknown) => Promise<unknown>;

/** `undefined` for an ordinary call. */
export function takeTick(instance: object, { key, options }: LockedMethod): TickRunner | undefined {
  const tick = options.oncePerTick === false ? undefined : ticks.getStore();
  if (!tick?.job || tick.type !== instance.constructor || tick.key !== key) return undefined;
  const { job } = tick;
  tick.job = undefined;
  return async (service, call, work) =>
    job.fire(await service.runtime.start(), call, options.waitTimeout ?? Infinity, work);
}
