import { setTimeout as delay } from 'node:timers/promises';
import { waitFor } from '../../../scripts/wait-for';
import type { Ensemble } from '../../../scripts/zookeeper/launcher';
import type { CounterStore } from '../counter-store';
import { PATIENCE } from '../progress';
import type { Random } from '../random';
import type { Replica } from '../replica';

export interface Scene {
  ensemble: Ensemble;
  store: CounterStore;
  sessionTimeout: number;
  tickTime: number;
  random: Random;
  /** Aborts when a fault has failed, so that the others do not wait for what will never come. */
  failure: AbortController;
}

/** Resolves once it has healed what it broke. */
export type Fault = (scene: Scene, victim: Replica) => Promise<void>;

/** A range of durations, in session timeouts. */
export type Span = [min: number, max: number];
export const BRIEFLY: Span = [0.05, 0.4];
/** Long, but over before the holder must give up. */
export const WITHIN_THE_LEASE: Span = [0.4, 0.65];
export const AROUND_EXPIRY: Span = [0.65, 1.3];
export const BEYOND_EXPIRY: Span = [1.5, 1.8];
const ANY_LENGTH = [BRIEFLY, BRIEFLY, WITHIN_THE_LEASE, AROUND_EXPIRY, BEYOND_EXPIRY];

export function durationIn({ random, sessionTimeout }: Scene, spans: Span[] = ANY_LENGTH): number {
  return random.between(...random.pick(spans)) * sessionTimeout;
}

export function waitUnlessFailed<T>({ failure }: Scene, what: string, probe: () => T | Promise<T>) {
  const probeUnlessFailed = async () => {
    failure.signal.throwIfAborted();
    return (await probe()) ?? undefined;
  };
  return waitFor(what, probeUnlessFailed, PATIENCE);
}

/** Like `waitFor`, but for something that need not happen. */
export async function isSoon(probe: () => unknown, patience: number): Promise<boolean> {
  const deadline = performance.now() + patience;
  while (!(await probe())) {
    if (performance.now() > deadline) return false;
    await delay(20);
  }
  return true;
}
