import { AsyncResource } from 'node:async_hooks';
import type { Reporter } from '../events';
import { listSome, MAX_LISTED } from './wording';

const LINES_PER_PERIOD = 5;
const MIN_PERIOD = 5000;
const MAX_PERIOD = 60_000;
const MAX_GROUPS = 100;

/** Lets a few lines through in each period, and ends it with a count of the rest. Periods grow while a flood lasts. */
export class Throttle {
  private readonly topics = new Set<string>();
  private readonly countByGroup = new Map<string, number>();
  private count = 0;
  private period = MIN_PERIOD;
  private timer?: NodeJS.Timeout;
  /** The count is about many requests, and must not carry the context of the first. */
  private readonly neutralContext = new AsyncResource('ZookeeperLock');

  /**
   * @param what Names the things that are counted.
   * @param describeGroup Makes a group's key fit for the log.
   */
  constructor(
    private readonly reporter: Reporter,
    private readonly what: string,
    private readonly describeGroup: (group: string) => string = String,
  ) {}

  /** Whether a line on this topic may be written now. If not, it is counted, also within its group. */
  admits(topic: string, group = topic): boolean {
    this.timer ??= this.neutralContext.runInAsyncScope(() => setTimeout(() => this.endPeriod(), this.period).unref());
    if (this.topics.size < LINES_PER_PERIOD && !this.topics.has(topic)) {
      this.topics.add(topic);
      return true;
    }
    this.count++;
    const count = this.countByGroup.get(group) ?? 0;
    if (count > 0 || this.countByGroup.size < MAX_GROUPS) this.countByGroup.set(group, count + 1);
    return false;
  }

  endPeriod(): void {
    if (this.count > 0) this.reporter.log('warn', `${this.count} more ${this.what}, such as ${this.largestGroups()}`);
    this.period = this.count > 0 ? Math.min(2 * this.period, MAX_PERIOD) : MIN_PERIOD;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.count = 0;
    this.topics.clear();
    this.countByGroup.clear();
  }

  private largestGroups(): string {
    const largest = [...this.countByGroup].sort(([, a], [, b]) => b - a).slice(0, MAX_LISTED);
    return listSome(largest.map(([group, count]) => `${this.describeGroup(group)} (${count})`));
  }
}
