import { hostname } from 'node:os';
import { describeLock } from '../../errors';
import { monotonicNow } from '../../zookeeper/clock';
import type { Acquisition, AcquisitionOwner } from '../acquisition';
import { enclosingLocks } from '../context';
import type { Reporter } from '../events';
import { lockPath } from '../format/layout';
import type { Hold, Holds, Site } from '../hold';
import { describeStoredHolders } from './stored-holders';
import { Throttle } from './throttle';
import { describeHolder, describeSite, listNames, listSome, MAX_LISTED, quote, seconds } from './wording';

const MAX_SILENT_NESTED_WAIT = 15_000;

/** Logs who is in the way of a wait that fails. It reads ZooKeeper only for the lines that it writes. */
export class WaitLog {
  private readonly timeouts: Throttle;
  /** Apart, so that the callers who pile up behind a deadlock do not crowd out the two that make it. */
  private readonly nestedTimeouts: Throttle;
  private readonly nestedWaits: Throttle;

  constructor(
    private readonly owner: AcquisitionOwner,
    private readonly holds: Holds,
    private readonly reporter: Reporter,
  ) {
    this.timeouts = new Throttle(reporter, 'waits timed out', quote);
    this.nestedTimeouts = new Throttle(reporter, 'waits under another lock timed out', quote);
    this.nestedWaits = new Throttle(reporter, 'waits under another lock were slow', quote);
  }

  /**
   * Has a wait under another lock logged halfway, unless the timer is cleared. Timeouts cannot show a deadlock: the
   * first one ends it, and the other side then gets its lock.
   */
  watchNested(acquisition: Acquisition, site: Site): NodeJS.Timeout | undefined {
    const { call, outer } = acquisition;
    if (!outer || call.waitTimeout === 0) return undefined;
    const delay = Math.min(call.waitTimeout / 2, MAX_SILENT_NESTED_WAIT);
    return setTimeout(() => {
      if (this.namesHeldBy(acquisition).length === 0 || !this.nestedWaits.admits(call.names[0]!)) return;
      const name = [...this.owner.waiters].find(({ caller }) => caller === acquisition)?.name;
      if (name) void this.explain(acquisition, name, `${describeSite(site)} is still waiting after ${seconds(delay)}`);
    }, delay).unref();
  }

  onTimeout(acquisition: Acquisition, site: Site, name: string, waitTime: number): void {
    if (acquisition.call.waitTimeout === 0 || acquisition.call.isQuiet) return;
    if (!(acquisition.isEnclosed() ? this.nestedTimeouts : this.timeouts).admits(name)) return;
    void this.explain(acquisition, name, `${describeSite(site)} timed out after ${seconds(waitTime)}`);
  }

  close(): void {
    for (const throttle of [this.timeouts, this.nestedTimeouts, this.nestedWaits]) throttle.endPeriod();
  }

  private async explain(acquisition: Acquisition, name: string, what: string): Promise<void> {
    const { owner } = this;
    const path = lockPath(acquisition.call.root, name);
    const held = this.namesHeldBy(acquisition);
    const local = [...this.holds.values()].filter(
      ({ lock }) => !lock.lost && !lock.isReleased && lock.grantFor(path, owner),
    );
    const sentences = [`${describeLock(name)}: ${what}`];
    const isOnlyHere = local.some(({ call }) => call.mode === 'exclusive');
    const here = local.length > 0 && describeLocalHolders(local);
    if (!isOnlyHere) sentences.push(await describeStoredHolders(owner.connection.session, path));
    if (here) sentences.push(here);
    if (held.length > 0) sentences.push(`The waiter holds ${listNames(held)}`);
    this.reporter.log('warn', sentences.join('. '));
  }

  private namesHeldBy({ outer }: Acquisition): string[] {
    return [...new Set(enclosingLocks(outer).flatMap((lock) => this.holds.get(lock)?.call.names ?? []))];
  }
}

function describeLocalHolders(holds: readonly Hold[]): string {
  const since = ({ lock }: Hold): string => new Date(Date.now() - (monotonicNow() - lock.acquiredAt)).toISOString();
  const holders = holds.slice(0, MAX_LISTED).map((hold) => `${describeHolder(hold)} since ${since(hold)}`);
  return `It is held in this process, ${quote(hostname())} pid ${process.pid}, by ${listSome(holders, holds.length)}`;
}
