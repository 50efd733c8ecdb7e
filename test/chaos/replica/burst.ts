import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { type Lock, type ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { LONGEST_NAME } from '../routines';
import { aborted, type Witness } from './witness';

/** Calls that are made all at once, on names that nobody else uses. */
export interface Burst {
  calls: number;
  nameLength: number;
  namesPerCall?: number;
  isOneSharedName?: boolean;
  /** Whether the handlers stay until the burst is over. */
  holds?: boolean;
  waitTimeout?: number;
}

/** Resolves once every call has settled. Those that are still waiting after `duration` are cancelled. */
export async function runBurst(
  locks: ZookeeperLockService,
  witness: Witness,
  burst: Burst,
  duration: number,
): Promise<void> {
  const { calls, nameLength, namesPerCall = 1, isOneSharedName, holds, waitTimeout } = burst;
  const newName = () => `${randomUUID().slice(-12)}${LONGEST_NAME}`.slice(0, nameLength);
  const sharedName = isOneSharedName && newName();
  const signal = AbortSignal.timeout(duration);
  setMaxListeners(0, signal);
  const work = (lock: Lock) => holds && aborted(signal, lock.signal);
  const call = () =>
    locks
      .withLock(sharedName || Array.from({ length: namesPerCall }, newName), work, {
        signal,
        waitTimeout,
        shared: isOneSharedName,
      })
      .catch((error) => error !== signal.reason && witness.judge(error));
  await Promise.all(Array.from({ length: calls }, call));
}
