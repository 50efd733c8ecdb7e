import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import type { Lock, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { LONGEST_NAME } from '../routines';
import { aborted, type Witness } from './witness';

export interface BurstShape {
  calls: number;
  nameLength: number;
  namesPerCall?: number;
  isOneSharedName?: boolean;
  /** Whether the handlers stay until the burst is over. */
  holds?: boolean;
  waitTimeout?: number;
}

const LULL = 400;
const LULLS_BEFORE_FIRST_GRANT = 8;

/** Calls that are made all at once, on names that nobody else uses. */
export class Burst {
  /** Resolves when the grants have stopped coming. */
  readonly height: Promise<void>;
  private readonly over = new AbortController();
  private readonly calls: Promise<unknown>[];
  private grants = 0;

  constructor(locks: ZookeeperLockService, witness: Witness, shape: BurstShape) {
    const { calls, nameLength, namesPerCall = 1, isOneSharedName, holds, waitTimeout } = shape;
    const newName = () => `${randomUUID().slice(-12)}${LONGEST_NAME}`.slice(0, nameLength);
    const sharedName = isOneSharedName && newName();
    const { signal } = this.over;
    setMaxListeners(0, signal);
    const work = async (lock: Lock) => {
      this.grants++;
      if (holds) await aborted(signal, lock.signal);
    };
    this.calls = Array.from({ length: calls }, () =>
      locks
        .withLock(sharedName || Array.from({ length: namesPerCall }, newName), work, {
          signal,
          waitTimeout,
          shared: isOneSharedName,
        })
        .catch((error) => error !== signal.reason && witness.judge(error)),
    );
    this.height = this.awaitLull();
  }

  /** Ends it that long after its height, and resolves once every call has settled. */
  async endAfter(duration: number): Promise<void> {
    await this.height;
    await Promise.race([delay(duration), Promise.all(this.calls)]);
    this.over.abort();
    await Promise.all(this.calls);
  }

  private async awaitLull(): Promise<void> {
    for (let lulls = 0; this.grants === 0 && lulls < LULLS_BEFORE_FIRST_GRANT; lulls++) await delay(LULL);
    for (let seen = 0; seen < this.grants; await delay(LULL)) seen = this.grants;
  }
}
