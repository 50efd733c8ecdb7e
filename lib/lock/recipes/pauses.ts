import { setTimeout as delay } from 'node:timers/promises';
import { Code, HEARTBEAT } from '../../zookeeper/client';
import type { Session } from '../../zookeeper/session';

const MAX_THROTTLED_PAUSE = 100;
const REFUSED_PAUSE = 1000;

/** Random, so that the requests which a busy server turned away do not all come back at once. */
export function throttledPause(): number {
  return Math.random() * MAX_THROTTLED_PAUSE;
}

/** After an inconclusive reply to a request that must not be repeated blindly: waits until another is worth sending. */
export async function recoverFrom(code: Code, session: Session): Promise<void> {
  await (code === Code.Throttled ? delay(throttledPause()) : session.persist(HEARTBEAT));
}

/** An ACL or a quota does not change by the millisecond. */
export function pauseAfterRefusal(): Promise<void> {
  return delay(REFUSED_PAUSE, undefined, { ref: false });
}
