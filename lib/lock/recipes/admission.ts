import type { Session } from '../../zookeeper/session';
import { Fifo } from '../fifo';

/**
 * A session's end is one transaction that lists all of its ephemeral paths. A server cannot read back one that is much
 * larger than 1 MB: followers drop out, and no server starts again.
 */
const BYTES_FOR_NEW_WORK = 900_000;
/** Each rank may use this much more than the one below, or holders that need one more node would wait for ever. */
const BYTES_PER_RANK = 6000;
export const TOP_RANK = 15;
/** Each path in that transaction comes with its length. */
const LENGTH_FIELD = 4;
/** More would only lengthen the line that releases and heartbeats stand in. Deletes count, but never wait. */
const MAX_REQUESTS = 512;

export const OBSTACLES = {
  full: `the paths of the locks that this process holds or queues for are at their limit of ${BYTES_FOR_NEW_WORK} bytes`,
  busy: `this process asks for locks faster than ZooKeeper answers, and is at its limit of ${MAX_REQUESTS} open requests`,
};
export type Obstacle = keyof typeof OBSTACLES;

export interface Applicant {
  /**
   * Higher ranks go first, and may use more bytes. New work has 0. Each lock that encloses the caller adds 2, and it
   * adds 1 to be past its first try, as it may then hold other names of its call.
   */
  readonly rank: number;
  /** Says what it is waiting for, or with `undefined` that the wait is over. */
  reportObstacle?(obstacle: Obstacle | undefined): void;
}

export function bytesOf(path: string): number {
  return Buffer.byteLength(path) + LENGTH_FIELD;
}

export function byteLimitFor(rank: number): number {
  return BYTES_FOR_NEW_WORK + Math.min(rank, TOP_RANK) * BYTES_PER_RANK;
}

/** The right to have one ephemeral node. It must be ended once the node is certain not to exist. */
export class Allowance {
  readonly rank: number;
  private phase: 'waiting' | 'requesting' | 'standing' | 'ended' = 'waiting';

  constructor(
    private readonly admission: Admission,
    readonly bytes: number,
    private readonly applicant: Applicant,
    private readonly onAllowed?: () => void,
  ) {
    this.rank = Math.min(applicant.rank, TOP_RANK);
  }

  get isWaiting(): boolean {
    return this.phase === 'waiting';
  }

  /** A caller of higher rank has joined the applicant, which should apply anew. */
  get isOutranked(): boolean {
    return Math.min(this.applicant.rank, TOP_RANK) > this.rank;
  }

  /** For the admission. */
  allow(hasWaited: boolean): void {
    this.phase = 'requesting';
    if (!hasWaited) return;
    this.applicant.reportObstacle?.(undefined);
    this.onAllowed?.();
  }

  /** For the admission. */
  holdBack(obstacle: Obstacle): void {
    this.applicant.reportObstacle?.(obstacle);
  }

  /** A request about the node is going out. A new allowance starts in this state. */
  beginRequest(): void {
    if (this.phase !== 'standing') return;
    this.phase = 'requesting';
    this.admission.adjust(0, 1);
  }

  endRequest(): void {
    if (this.phase !== 'requesting') return;
    this.phase = 'standing';
    this.admission.adjust(0, -1);
  }

  end(): void {
    const { phase } = this;
    this.phase = 'ended';
    if (phase === 'waiting') {
      this.applicant.reportObstacle?.(undefined);
      this.admission.withdraw(this);
    } else if (phase !== 'ended') this.admission.adjust(-this.bytes, phase === 'requesting' ? -1 : 0);
  }
}

/**
 * Every ephemeral node of a session passes here first, so that no load can harm the ensemble or delay a release. Each
 * rank is served in order, so the names of one call get their room together, and calls cannot block each other halfway.
 */
export class Admission {
  private static readonly bySession = new WeakMap<Session, Admission>();

  private bytes = 0;
  private requests = 0;
  private waitingCount = 0;
  /** By rank, each in order of arrival. */
  private readonly waiting = Array.from({ length: TOP_RANK + 1 }, () => new Fifo<Allowance>());
  /** What each rank's waiters were last told. */
  private readonly obstacles: (Obstacle | undefined)[] = [];

  static of(session: Session): Admission {
    const admission = Admission.bySession.get(session) ?? new Admission();
    Admission.bySession.set(session, admission);
    return admission;
  }

  /** @param onAllowed Called only if the allowance is returned waiting. */
  apply(bytes: number, applicant: Applicant, onAllowed?: () => void): Allowance {
    const allowance = new Allowance(this, bytes, applicant, onAllowed);
    const { rank } = allowance;
    const ahead = this.waiting[rank]!;
    const obstacle = ahead.size > 0 ? this.obstacles[rank] : this.obstacleTo(allowance);
    if (obstacle) {
      this.obstacles[rank] = obstacle;
      ahead.add(allowance);
      this.waitingCount++;
      allowance.holdBack(obstacle);
    } else this.allow(allowance, false);
    return allowance;
  }

  /** For a node that is of no use later. It needs the bytes at once, and does not wait for open requests. */
  applyForRoom(bytes: number, rank: number): Allowance | undefined {
    const allowance = new Allowance(this, bytes, { rank });
    if (this.obstacleTo(allowance) === 'full') return undefined;
    this.allow(allowance, false);
    return allowance;
  }

  /** Counts the work as one open request, so that new locks make way for it. */
  async makeWayFor<T>(work: Promise<T>): Promise<T> {
    this.adjust(0, 1);
    return work.finally(() => this.adjust(0, -1));
  }

  /** For allowances. */
  adjust(bytes: number, requests: number): void {
    this.bytes += bytes;
    this.requests += requests;
    if (bytes < 0 || requests < 0) this.allowWhatFits();
  }

  /** For allowances. */
  withdraw(allowance: Allowance): void {
    this.waiting[allowance.rank]!.delete(allowance);
    this.waitingCount--;
    this.allowWhatFits();
  }

  private allowWhatFits(): void {
    for (let rank = TOP_RANK; rank >= 0 && this.waitingCount > 0; rank--) {
      const waiting = this.waiting[rank]!;
      for (let next = waiting.first; next; next = waiting.first) {
        const obstacle = this.obstacleTo(next);
        if (obstacle) {
          this.tell(rank, obstacle);
          break;
        }
        waiting.delete(next);
        this.waitingCount--;
        this.allow(next, true);
      }
    }
  }

  /** "Full" stands until the rank's line has emptied. Telling everyone of each change would take quadratic time. */
  private tell(rank: number, obstacle: Obstacle): void {
    if (obstacle !== 'full' || this.obstacles[rank] === 'full') return;
    this.obstacles[rank] = obstacle;
    for (const allowance of this.waiting[rank]!) allowance.holdBack(obstacle);
  }

  private obstacleTo({ bytes, rank }: Allowance): Obstacle | undefined {
    if (this.bytes + bytes > byteLimitFor(rank)) return 'full';
    return this.requests >= MAX_REQUESTS ? 'busy' : undefined;
  }

  private allow(allowance: Allowance, hasWaited: boolean): void {
    this.bytes += allowance.bytes;
    this.requests++;
    allowance.allow(hasWaited);
  }
}
