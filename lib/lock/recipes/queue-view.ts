import { type Change, Code } from '../../zookeeper/client';
import type { Session } from '../../zookeeper/session';
import { blockersOf, countHolders, entriesToWatch, type Entry } from './queue-rule';

/** A read costs about as much as this many names in a listing. */
export const NAMES_PER_READ = 32;

interface Watch {
  phase: 'asked' | 'set' | 'refused';
  readonly watcher: (change: Change) => void;
}

/**
 * What a session knows of a queue between listings. Entries ahead of ours only ever go, so the last listing, less those
 * that are known to have gone, has everyone who can still be in our way. Whoever holds by this view holds in truth.
 */
export class QueueView {
  private entries = new Map<string, Entry>();
  private readonly watches = new Map<string, Watch>();
  /** Something has gone since the listing, so entries that we do not watch may have gone too. */
  private hasMoved = false;
  private watchesLost = false;
  private refusals = 0;

  /** @param onChange Called with an entry's name if it is gone, and without for any other news. */
  constructor(
    private readonly session: Session,
    private readonly folder: string,
    private readonly onChange: (gone?: string) => void,
  ) {}

  get size(): number {
    return this.entries.size;
  }

  /** Watches were lost, so only a new listing can tell how things stand. */
  get isVoid(): boolean {
    return this.watchesLost;
  }

  /** An entry's ACL keeps us from watching it. */
  get hasBlindSpot(): boolean {
    return this.refusals > 0;
  }

  has(name: string): boolean {
    return this.entries.has(name);
  }

  /** The entry stood at the time of the latest reply or event: ZooKeeper would have told us of its end before. */
  isWatched(name: string): boolean {
    return this.watches.get(name)?.phase === 'set';
  }

  replace(queue: readonly Entry[]): void {
    this.entries = new Map(queue.map((entry) => [entry.node, entry]));
    this.hasMoved = false;
    this.watchesLost = false;
    this.refusals = 0;
    for (const [name, { phase }] of this.watches) if (phase === 'refused' || !this.has(name)) this.unwatch(name);
  }

  forget(name: string): void {
    if (this.entries.delete(name)) this.hasMoved = true;
    this.unwatch(name);
  }

  /** The queue up to and including the first of these entries that does not hold, and how many hold. */
  frontFor(waiting: { has(name: string): boolean }): { front: Entry[]; holders: number } {
    const front: Entry[] = [];
    let nextCheck = 0;
    for (const entry of this.entries.values()) {
      front.push(entry);
      if (!waiting.has(entry.node) || front.length <= nextCheck) continue;
      if (countHolders(front) < front.length) break;
      // Counting anew at each of thousands of readers would take quadratic time.
      nextCheck = front.length * 2;
    }
    const holders = countHolders(front);
    const blocked = front.findIndex(({ node }, place) => place >= holders && waiting.has(node));
    return { front: front.slice(0, blocked < 0 ? holders : blocked + 1), holders };
  }

  /**
   * Watches what the last entry of the front must hear of. Returns `false` if that takes a new listing.
   *
   * @param isOurs This session knows without a watch when its own entries go.
   */
  watchAhead(front: readonly Entry[], isOurs: (name: string) => boolean): boolean {
    const isUnseen = ({ node }: Entry): boolean => !isOurs(node) && !this.watches.has(node);
    const unseen = front.filter(isUnseen);
    const isCheaperThanListing = unseen.length <= 2 + this.size / NAMES_PER_READ;
    if (this.hasMoved && !isCheaperThanListing) return false;
    const wanted = this.hasMoved ? unseen : entriesToWatch(front, front.length - 1).filter(isUnseen);
    for (const { node } of wanted) this.watch(node);
    return true;
  }

  /** Whether the last entry of the front is sure to be blocked as of the latest reply. */
  isSurelyBlocked(front: readonly Entry[], isOurs: (name: string) => boolean): boolean {
    return (
      !this.watchesLost && blockersOf(front, front.length - 1).every(({ node }) => isOurs(node) || this.isWatched(node))
    );
  }

  watch(name: string): void {
    if (this.watches.has(name)) return;
    const path = `${this.folder}/${name}`;
    const watcher = (change: Change): void => {
      this.watches.delete(name);
      if (change === 'unknown') this.watchesLost = true;
      this.report(name, change === 'deleted');
    };
    const watch: Watch = { phase: 'asked', watcher };
    this.watches.set(name, watch);
    this.session.watch(path, watcher);
    void this.session.persist(['get', path, true]).then(({ code }) => {
      // It may have fired already, in the same batch as this reply.
      if (this.watches.get(name) !== watch) return;
      watch.phase = code === Code.Ok ? 'set' : 'refused';
      if (code !== Code.Ok && code !== Code.NoNode) this.refusals++;
      this.report(name, code === Code.NoNode);
    });
  }

  unwatch(name: string): void {
    const watch = this.watches.get(name);
    if (watch) this.session.unwatch(`${this.folder}/${name}`, watch.watcher);
    this.watches.delete(name);
  }

  private report(name: string, isGone: boolean): void {
    if (isGone) this.forget(name);
    this.onChange(isGone ? name : undefined);
  }
}
