import { LockUnavailableError } from '../../errors';
import { monotonicNow } from '../../zookeeper/clock';
import { NOT_ANSWERING } from '../../zookeeper/session';
import { type Obstacle, OBSTACLES } from '../recipes/admission';
import type { Demand } from '../recipes/attempt';
import { Fifo } from '../fifo';
import type { Waiter, WaiterListener } from './waiter';

/** A burst of calls that do not wait would otherwise fail as soon as it is larger than the session's open requests. */
const EXTRA_TIME_AT_OBSTACLE = 500;

/** A waiter that is out of time. Whether that is a timeout or an outage depends on ZooKeeper's next answer. */
interface Overdue {
  readonly since: number;
  readonly stopListeningForSilence: () => void;
  obstacleTimer?: NodeJS.Timeout;
}

/** Callers who wait in memory, first come first served. */
export class WaitList<Prize> implements Demand, WaiterListener<Prize> {
  private readonly waiters = new Fifo<Waiter<Prize>>();
  private overdue?: Map<Waiter<Prize>, Overdue>;
  /** A call with several names, which needs a verdict to know whether it may keep the later ones. */
  private oneOfSeveral?: Waiter<Prize>;
  /** How many waiters gave each `retryInterval`. */
  private retryIntervals?: Map<number, number>;
  private shortestRetryInterval = Infinity;
  private highestRank = 0;
  private obstacle?: Obstacle;
  private isHeldHere = false;

  /** @param onChange Called when the attempt to get a node has something new to consider. */
  constructor(private readonly onChange?: () => void) {}

  get size(): number {
    return this.waiters.size;
  }

  get rank(): number {
    return this.highestRank;
  }

  get retryInterval(): number {
    return this.shortestRetryInterval;
  }

  get wantsToken(): boolean {
    return this.waiters.first?.caller.wantsToken ?? false;
  }

  get needsVerdict(): boolean {
    return this.oneOfSeveral !== undefined || (this.overdue?.size ?? 0) > 0;
  }

  add(waiter: Waiter<Prize>): void {
    const { retryInterval } = waiter.caller.call;
    const isNews = waiter.rank > this.highestRank || retryInterval < this.retryInterval;
    this.highestRank = Math.max(this.highestRank, waiter.rank);
    this.countRetryInterval(retryInterval, 1);
    this.waiters.add(waiter);
    if (waiter.onBlocked) this.oneOfSeveral = waiter;
    waiter.begin(this);
    if (isNews) this.onChange?.();
  }

  /** There must be a waiter. Until `markFree`, a wait that runs out is then a timeout for certain. */
  admitNext(prize: Prize): void {
    this.waiters.first!.admit(prize);
    this.markHeld();
  }

  markHeld(): void {
    this.isHeldHere = true;
    this.reportTaken(Infinity);
  }

  markFree(): void {
    this.isHeldHere = false;
  }

  reportTaken(time: number): void {
    this.tellOneOfSeveral();
    for (const [waiter, { since }] of this.overdue ?? []) if (since <= time) waiter.timeOut();
  }

  reportObstacle(obstacle: Obstacle | undefined): void {
    this.obstacle = obstacle;
    for (const [waiter, overdue] of this.overdue ?? []) this.limitWaitAtObstacle(waiter, overdue);
  }

  dismissAll(errorFor: (name: string) => Error): void {
    for (const waiter of this.waiters) waiter.dismiss(errorFor(waiter.name));
  }

  onTimeUp(waiter: Waiter<Prize>): void {
    const { session } = waiter.caller.connection;
    const giveUp = (): void =>
      waiter.dismiss(
        session.isReachable
          ? new LockUnavailableError(waiter.name, NOT_ANSWERING)
          : new LockUnavailableError(waiter.name, 'no connection to ZooKeeper', session.detail),
      );
    if (!session.isReachable) return giveUp();
    if (this.isHeldHere) return waiter.timeOut();
    const overdue = { since: monotonicNow(), stopListeningForSilence: session.onSilence(giveUp) };
    (this.overdue ??= new Map()).set(waiter, overdue);
    this.limitWaitAtObstacle(waiter, overdue);
    this.onChange?.();
  }

  onLeft(waiter: Waiter<Prize>, wasAdmitted: boolean): void {
    const overdue = this.overdue?.get(waiter);
    overdue?.stopListeningForSilence();
    clearTimeout(overdue?.obstacleTimer);
    this.overdue?.delete(waiter);
    this.waiters.delete(waiter);
    this.countRetryInterval(waiter.caller.call.retryInterval, -1);
    if (waiter === this.oneOfSeveral) this.oneOfSeveral = undefined;
    if (this.waiters.size > 0) return;
    this.highestRank = 0;
    if (!wasAdmitted) this.onChange?.();
  }

  private tellOneOfSeveral(): void {
    const { oneOfSeveral } = this;
    this.oneOfSeveral = undefined;
    oneOfSeveral?.onBlocked?.();
  }

  private limitWaitAtObstacle(waiter: Waiter<Prize>, overdue: Overdue): void {
    const { obstacle } = this;
    clearTimeout(overdue.obstacleTimer);
    if (!obstacle) return;
    const giveUp = (): void => waiter.dismiss(new LockUnavailableError(waiter.name, OBSTACLES[obstacle]));
    overdue.obstacleTimer = setTimeout(giveUp, Math.max(overdue.since + EXTRA_TIME_AT_OBSTACLE - monotonicNow(), 1));
  }

  private countRetryInterval(interval: number, change: 1 | -1): void {
    if (interval === Infinity) return;
    const counts = (this.retryIntervals ??= new Map<number, number>());
    const count = (counts.get(interval) ?? 0) + change;
    if (count > 0) counts.set(interval, count);
    else counts.delete(interval);
    if (count > 0) this.shortestRetryInterval = Math.min(this.shortestRetryInterval, interval);
    else if (interval === this.shortestRetryInterval) {
      this.shortestRetryInterval = [...counts.keys()].reduce((a, b) => Math.min(a, b), Infinity);
    }
  }
}
