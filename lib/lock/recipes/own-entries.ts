import type { Reply, Stat } from '../../zookeeper/client';
import type { Session } from '../../zookeeper/session';
import type { OwnedNode } from './owned-node';
import type { LeaveListener, QueueEntry } from './queue-entry';
import { countHolders, type Entry, parseQueue } from './queue-rule';
import { NAMES_PER_READ, QueueView } from './queue-view';

export interface OwnEntriesListener {
  /** There may be work for the loop: a listing, or room for more entries. */
  onChange(): void;
  /** The entry has lost its node, and must enter again. */
  onDeletedByHand(entry: QueueEntry): void;
}

/**
 * This session's nodes in one queue, and when each comes to hold: by a listing, or between listings by watch events
 * alone. Only the first that waits has to watch those ahead, as the others cannot hold before it does.
 */
export class OwnEntries implements LeaveListener {
  /** By name, in queue order. */
  private readonly waiting = new Map<string, QueueEntry>();
  /** Our other nodes, until they are gone. */
  private readonly past = new Map<string, 'holding' | 'leaving'>();
  private readonly view: QueueView;
  private isReviewDue = false;
  private wantsListing = false;

  constructor(
    private readonly session: Session,
    folder: string,
    private readonly listener: OwnEntriesListener,
  ) {
    this.view = new QueueView(session, folder, (gone) => {
      if (gone !== undefined) this.sendBack(gone);
      this.reviewSoon();
    });
  }

  get waitingCount(): number {
    return this.waiting.size;
  }

  get isEmpty(): boolean {
    return this.waiting.size + this.past.size === 0;
  }

  get hasBlindSpot(): boolean {
    return this.view.hasBlindSpot;
  }

  add(name: string, entry: QueueEntry): void {
    this.waiting.set(name, entry);
  }

  /** One listing serves all our entries that are in it. To list a long queue for each newcomer would make it longer. */
  needsListing(hasNewcomers: boolean): boolean {
    const { view } = this;
    if (!this.isFirstListed) return hasNewcomers || this.waiting.size > 0;
    return this.wantsListing || view.isVoid || view.hasBlindSpot || (hasNewcomers && view.size < 2 * NAMES_PER_READ);
  }

  /** The listing must have been made after the creates of all entries that were added. */
  applyListing({ children = [], stat }: Reply): void {
    const listed = new Set(children);
    for (const name of this.waiting.keys()) if (!listed.has(name)) this.sendBack(name);
    const queue = parseQueue(children);
    for (const { node } of queue.slice(0, countHolders(queue))) this.admit(node, stat);
    this.wantsListing = false;
    this.view.replace(this.waiting.size > 0 ? queue.filter(({ node }) => this.past.get(node) !== 'leaving') : []);
    // Between listings, only its watch shows that an entry has not been deleted by hand.
    for (const name of this.waiting.keys()) this.view.watch(name);
    this.review();
  }

  /** Whether every entry that waits is kept out by others, as of the latest reply. */
  isBlocked(isJustListed: boolean): boolean {
    if (!this.isFirstListed) return false;
    const { front, holders } = this.view.frontFor(this.waiting);
    if (front.findIndex(({ node }) => this.waiting.has(node)) < holders) return false;
    return isJustListed || this.view.isSurelyBlocked(front, this.isOurs);
  }

  /** The next caller here need not wait for the delete: until that is done, the node only keeps others out. */
  onLeaving(name: string, node: OwnedNode): void {
    this.waiting.delete(name);
    this.past.set(name, 'leaving');
    this.view.forget(name);
    this.reviewSoon();
    void node.gone.then(() => {
      this.past.delete(name);
      this.listener.onChange();
    });
  }

  failAll(error: unknown): void {
    for (const entry of this.waiting.values()) entry.finish({ error });
    // Each of them withdraws its node, which is on its way out until then.
    for (const name of this.waiting.keys()) this.past.set(name, 'leaving');
    this.waiting.clear();
    this.view.replace([]);
  }

  private readonly isOurs = (name: string): boolean => this.waiting.has(name) || this.past.has(name);

  private get isFirstListed(): boolean {
    const [first] = this.waiting.keys();
    return first !== undefined && this.view.has(first);
  }

  /** After all the news of one batch, as a thousand readers may leave in it. */
  private reviewSoon(): void {
    if (this.isReviewDue || (this.waiting.size === 0 && this.view.size === 0)) return;
    this.isReviewDue = true;
    void Promise.resolve().then(() => {
      this.isReviewDue = false;
      this.review();
      this.listener.onChange();
    });
  }

  /** Lets in those who hold by the view, and watches for the first who does not. */
  private review(): void {
    if (this.isFirstListed && !this.wantsListing && !this.view.isVoid) {
      const { front, holders } = this.view.frontFor(this.waiting);
      this.admitWatched(front.slice(0, holders));
      if (front.length > holders) {
        this.view.watch(front.at(-1)!.node);
        if (!this.view.watchAhead(front, this.isOurs)) this.requestListing();
      }
    }
    if (this.waiting.size === 0) this.view.replace([]);
  }

  private admitWatched(holders: readonly Entry[]): void {
    for (const { node } of holders) {
      if (!this.waiting.has(node)) continue;
      // During an outage the caller would lose the lock at once, and its place with it. A listing waits for the end.
      if (!this.session.isReachable) this.requestListing();
      else if (this.view.isWatched(node)) this.admit(node, undefined);
      else this.view.watch(node);
    }
  }

  private requestListing(): void {
    this.wantsListing = true;
    this.listener.onChange();
  }

  private admit(name: string, folderStat: Stat | undefined): void {
    const entry = this.waiting.get(name);
    if (!entry) return;
    this.waiting.delete(name);
    this.past.set(name, 'holding');
    this.view.unwatch(name);
    entry.admit(folderStat);
  }

  private sendBack(name: string): void {
    const entry = this.waiting.get(name);
    if (!entry) return;
    void entry.withdraw();
    this.listener.onDeletedByHand(entry);
    this.listener.onChange();
  }
}
