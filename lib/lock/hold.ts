import type { Call } from './call';
import type { HoldTrace } from './events';
import type { HeldLock } from './held-lock';

/** The place in the code that made a call: a decorated method's name, or the work. `acquire` has none. */
export type Site = string | ((lock: HeldLock) => unknown) | undefined;

/** What the locker knows of a lock from its grant to its release. */
export interface Hold {
  readonly lock: HeldLock;
  readonly call: Call;
  readonly site: Site;
  readonly trace?: HoldTrace;
  releaseListeners?: (() => void)[];
}

/** The oldest first. */
export type Holds = ReadonlyMap<HeldLock, Hold>;

/** Whether its age can mean that it is stuck: a leader is meant to last, and a lost lock keeps nobody out. */
export function shouldEnd({ lock }: Hold): boolean {
  return !lock.isLeading && !lock.lost && !lock.isReleased;
}
