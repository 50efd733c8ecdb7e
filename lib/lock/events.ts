import type { ConnectionState } from '../zookeeper/connection';

/** What `ZookeeperLockService.events$` emits. Times are in milliseconds. */
export type LockEvent =
  | { type: 'acquired'; name: string; waitTime: number }
  | { type: 'released'; name: string; holdTime: number }
  | { type: 'timedOut'; name: string; waitTime: number }
  | { type: 'lost'; name: string; reason: string }
  | { type: 'tickSkipped'; name: string; job: string; reason: string }
  | { type: 'connection'; state: ConnectionState; detail: string };

/** Where the lock logic says what happens. It never throws. */
export interface Reporter {
  emit(event: LockEvent): void;
}
