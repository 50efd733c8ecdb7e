import { AsyncResource } from 'node:async_hooks';
import { monotonicNow } from '../../zookeeper/clock';
import type { Reporter } from '../events';
import { type Hold, type Holds, shouldEnd } from '../hold';
import { Throttle } from './throttle';
import { describeHolder, listNames, seconds } from './wording';

const MIN_FIRST_AGE = 5000;
const MAX_FIRST_AGE = 30_000;
const REMINDER_AGES = [600_000, 3_600_000, 86_400_000];
const MIN_CHECK_INTERVAL = 1000;

/** Names the code that has held a lock for long. All holds share one timer, so that a short one costs next to nothing. */
export class HoldLog {
  private readonly throttle: Throttle;
  /** The holds that have been long, with the age at which each is due again. */
  private readonly nextAges = new WeakMap<Hold, number>();
  private readonly logged = new WeakSet<Hold>();
  /** The timer outlives the caller that sets it, and must not keep that caller's request context. */
  private readonly neutralContext = new AsyncResource('ZookeeperLock');
  private timer?: NodeJS.Timeout;
  private nextCheck = Infinity;

  constructor(
    private readonly holds: Holds,
    private readonly reporter: Reporter,
  ) {
    this.throttle = new Throttle(reporter, 'locks have been held for long');
  }

  onAcquired(hold: Hold): void {
    this.checkBy(hold.lock.acquiredAt + firstAge(hold));
  }

  onReleased(hold: Hold, holdTime: number): void {
    if (holdTime < MIN_FIRST_AGE || !this.logged.has(hold)) return;
    this.write('log', hold, `has released it after ${seconds(holdTime)}`);
  }

  close(): void {
    clearTimeout(this.timer);
    this.nextCheck = -Infinity;
    this.throttle.endPeriod();
  }

  private checkBy(time: number): void {
    if (time >= this.nextCheck) return;
    this.nextCheck = time;
    clearTimeout(this.timer);
    const delay = Math.max(Math.ceil(time - monotonicNow()), MIN_CHECK_INTERVAL);
    this.timer = this.neutralContext.runInAsyncScope(() => setTimeout(() => this.check(), delay).unref());
  }

  private check(): void {
    const now = monotonicNow();
    let soonest = Infinity;
    for (const hold of this.holds.values()) {
      if (!shouldEnd(hold)) continue;
      const age = now - hold.lock.acquiredAt;
      if (age >= this.nextAge(hold)) this.report(hold, age);
      soonest = Math.min(soonest, hold.lock.acquiredAt + this.nextAge(hold));
    }
    this.nextCheck = Infinity;
    this.checkBy(soonest);
  }

  private nextAge(hold: Hold): number {
    return this.nextAges.get(hold) ?? firstAge(hold);
  }

  private report(hold: Hold, age: number): void {
    const { lock } = hold;
    this.nextAges.set(hold, REMINDER_AGES.find((reminder) => reminder > age) ?? Infinity);
    if (!this.throttle.admits(lock.name, describeHolder(hold))) return;
    this.logged.add(hold);
    // Many healthy jobs run for long, and one that holds up its next tick has a warning of its own.
    lock.inContext(() => this.write(lock.tick ? 'log' : 'warn', hold, `has held it for ${seconds(age)}`));
  }

  private write(level: 'log' | 'warn', hold: Hold, what: string): void {
    this.reporter.log(level, `Lock ${listNames(hold.call.names)}: ${describeHolder(hold)} ${what}`);
  }
}

/** From about this age, other calls from the same code time out behind it. */
function firstAge({ call }: Hold): number {
  return Math.min(Math.max(call.waitTimeout || Infinity, MIN_FIRST_AGE), MAX_FIRST_AGE);
}
