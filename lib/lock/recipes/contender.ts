import type { Session } from '../../zookeeper/session';
import type { Mode } from './queue-rule';
import type { WaitingRoom } from '../local/waiting-room';
import type { Wakeup } from '../../zookeeper/wakeup';

/** A node that we may not read cannot be watched, so we look again after this long. */
export const UNWATCHABLE_RETRY = 250;

/** One attempt to get one lock's node, in one session. */
export interface Contender {
  readonly session: Session;
  readonly root: string;
  readonly path: string;
  readonly mode: Mode;
  retryInterval: number;
  /** Rung when the attempt is abandoned, and when a waiter becomes overdue. */
  readonly wakeup: Wakeup;
  /** While one of its waiters is overdue, the contender must look whether the lock is still taken, and tell it. */
  readonly room: Pick<WaitingRoom, 'hasOverdue' | 'timeOutOverdue'>;
  /** Nobody is waiting for the outcome any more. Never goes back to `false`. */
  abandoned: boolean;
}
