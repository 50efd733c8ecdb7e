import type { ConnectionState } from '../zookeeper/connection';
import type { HeldLock } from './held-lock';

/** What happens to locks and to the connection. Times are in milliseconds. */
export type LockEvent =
  | { type: 'acquired'; name: string; waitTime: number }
  | { type: 'released'; name: string; holdTime: number }
  | { type: 'timedOut'; name: string; waitTime: number }
  | { type: 'cancelled'; name: string; waitTime: number }
  | { type: 'unavailable'; name: string; waitTime: number; reason: string }
  | { type: 'lost'; name: string; reason: string }
  | { type: 'connection'; state: ConnectionState; detail: string };

/** Follows one hold, from its grant to its release. */
export interface HoldTrace {
  /** Runs the handler as a part of the hold. */
  enclose<T>(handler: () => T): T;
  end(): void;
}

/** Where the lock logic says what happens. It never throws. */
export interface Reporter {
  emit(event: LockEvent): void;
  log(level: 'log' | 'warn' | 'error', message: string, stack?: string): void;
  /** Called in the caller's async context. `undefined` if nobody traces. */
  trace(lock: HeldLock): HoldTrace | undefined;
}
