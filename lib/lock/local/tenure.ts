import { monotonicNow } from '../../zookeeper/clock';
import type { Target, Win } from '../recipes/attempt';
import type { OwnedNode } from '../recipes/owned-node';
import { Fence, TokenSeries } from './fencing';
import { Grant, type Grantor } from './grant';
import type { WaitList } from './wait-list';

/**
 * How long a process may pass a lock among its own callers. Any shorter, and the round trips of a change of process
 * would leave a busy lock idle for much of the time; any longer, and other processes would wait longer.
 */
const MAX_TIME = 60;
/** With handlers that take no time, 60 ms would keep other processes, and this one's event loop, waiting for no gain. */
const MAX_GRANTS = 4096;

/** The time for which this process has one node: it is granted to one local caller after another, then removed. */
export class Tenure implements Grantor {
  private readonly node: OwnedNode;
  private readonly tokens: TokenSeries;
  private readonly endsAt = monotonicNow() + MAX_TIME;
  private grant?: Grant;
  private grants = 0;
  private isOver = false;

  constructor(
    win: Win,
    private readonly target: Target,
    private readonly waiters: WaitList<Grant>,
  ) {
    this.node = win.node;
    this.tokens = new TokenSeries(win);
  }

  /** There must be a waiter. Resolves when the node is certain to be gone. */
  run(): Promise<void> {
    this.node.guard((reason) => {
      // The holder is told first. Local callers do not wait for it to finish, any more than other processes do.
      this.grant?.lose(reason);
      this.end();
    });
    this.admitNext();
    return this.node.gone;
  }

  takeBack(): Promise<unknown> | undefined {
    const { node, waiters } = this;
    const isUsedUp = this.grants >= MAX_GRANTS || this.tokens.isUsedUp;
    if (isUsedUp || node.lost || waiters.size === 0 || monotonicNow() >= this.endsAt) {
      this.end();
      return node.removeWhileAnswering();
    }
    this.admitNext();
    return undefined;
  }

  private admitNext(): void {
    this.grants++;
    this.grant = new Grant(this, this.target, this.node, new Fence(this.tokens));
    this.waiters.admitNext(this.grant);
  }

  private end(): void {
    // A lost holder releases late, when the list may belong to the next tenure.
    if (this.isOver) return;
    this.isOver = true;
    this.waiters.markFree();
    void this.node.remove();
  }
}
