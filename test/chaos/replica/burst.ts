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

const LULL = 1000;
const LULL_BEFORE_FIRST_GRANT = 4000;

/** Calls that are made all at once, on names that nobody else uses. */
export class Burst {
  /** Resolves when every call has been granted, or the grants have stopped coming. */
  readonly height: Promise<void>;
  private readonly over = new AbortController();
  private readonly calls: Promise<unknown>[];

  constructor(locks: ZookeeperLockService, witness: Witness, shape: BurstShape) {
    const { calls, nameLength, namesPerCall = 1, isOneSharedName, holds, waitTimeout } = shape;
    const newName = () => `${randomUUID().slice(-12)}${LONGEST_NAME}`.slice(0, nameLength);
    const sharedName = isOneSharedName && newName();
    const { signal } = this.over;
    setMaxListeners(0, signal);
    let grants = 0;
    let reachHeight!: () => void;
    this.height = new Promise((resolve) => (reachHeight = resolve));
    let lull = setTimeout(reachHeight, LULL_BEFORE_FIRST_GRANT);
    const work = async (lock: Lock) => {
      clearTimeout(lull);
      lull = setTimeout(reachHeight, ++grants < calls ? LULL : 0);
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
  }

  /** Ends it that long after its height, and resolves once every call has settled. */
  async endAfter(duration: number): Promise<void> {
    await this.height;
    await Promise.race([delay(duration), Promise.all(this.calls)]);
    this.over.abort();
    await Promise.all(this.calls);
  }
}
