import type { Session } from '../zookeeper/session';
import type { Mode } from './queue-rule';
import type { Wakeup } from './wakeup';

/** A node that we may not read cannot be watched, so we look again after this long. */
export const UNWATCHABLE_RETRY = 250;

/** One attempt to get one lock's node, in one session. */
export interface Contender {
  readonly session: Session;
  readonly root: string;
  readonly path: string;
  readonly mode: Mode;
  retryInterval: number;
  /** Rung when the attempt is abandoned. */
  readonly wakeup: Wakeup;
  /** Nobody is waiting for the outcome any more. Never goes back to `false`. */
  abandoned: boolean;
  /** Reports that someone else holds the lock. */
  onBlocked(): void;
}
