import type { Stat } from '../../zookeeper/client';
import { Wakeup } from '../../zookeeper/wakeup';
import type { Applicant, Obstacle } from './admission';
import type { OwnedNode } from './owned-node';
import type { Mode } from './queue-rule';

/** A node that we may not read cannot be watched, so we look again after this long. */
export const UNWATCHABLE_RETRY = 250;

/** Which lock is wanted, and how. */
export interface Target {
  readonly root: string;
  readonly path: string;
  readonly mode: Mode;
  /** Goes straight to the queue: a fair caller, a reader, or one who wants a permit. */
  readonly isOrdered: boolean;
}

/** The callers for whom a node is wanted. */
export interface Demand extends Applicant {
  readonly size: number;
  readonly retryInterval: number;
  readonly wantsToken: boolean;
  /** Someone must learn now whether the lock is taken, so the attempt may not just sleep until it comes free. */
  readonly needsVerdict: boolean;
  /** Someone else held the lock at this time on the monotonic clock, or later. */
  reportTaken(time: number): void;
}

/** A node that holds its lock. */
export interface Win {
  readonly node: OwnedNode;
  /** What ZooKeeper showed as the node came to hold, if we looked: a plain node's own stat, or an entry's folder's. */
  readonly stat?: Stat;
}

/** One try to get one lock's node, in one session. */
export class Attempt implements Applicant {
  /** Rung by whatever the attempt may be waiting for: a watch, the admission, or a change in the demand. */
  readonly wakeup = new Wakeup();
  private abandoned = false;
  private isRetrying = false;

  constructor(
    readonly target: Target,
    readonly demand: Demand,
  ) {}

  /** Nobody waits for the outcome any more. It never goes back to `false`. */
  get isAbandoned(): boolean {
    return this.abandoned;
  }

  get rank(): number {
    return this.demand.rank | Number(this.isRetrying);
  }

  reportObstacle(obstacle: Obstacle | undefined): void {
    this.demand.reportObstacle?.(obstacle);
  }

  noteFailedCreate(): void {
    this.isRetrying = true;
  }

  onDemandChange(): void {
    this.abandoned ||= this.demand.size === 0;
    this.wakeup.ring();
  }
}
