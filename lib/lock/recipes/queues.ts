import { monotonicNow } from '../../zookeeper/clock';
import type { Session } from '../../zookeeper/session';
import type { Target } from './attempt';
import { Folder } from './folder';
import { Queue, type QueueOwner } from './queue';
import { Sweeper } from './sweeper';

/** A folder that is used again within this time is spared a delete and a create. */
const IDLE_TIME = 2000;
const SWEEP_INTERVAL = 500;
const SEARCH_DELAY = 20_000;

/** The queues in which a session takes part, and the folders that it has left, until they are swept. */
export class Queues implements QueueOwner {
  private readonly active = new Map<string, Queue>();
  /** Longest idle first. */
  private readonly idle = new Map<string, { folder: Folder; since: number }>();
  private readonly searchTimers = new Map<string, NodeJS.Timeout>();
  private readonly sweeper: Sweeper;
  private sweepTimer?: NodeJS.Timeout;

  constructor(private readonly session: Session) {
    this.sweeper = new Sweeper(session);
  }

  /** The folder at this path, if the session has used it lately. */
  folderAt(path: string): Folder | undefined {
    return (this.active.get(path) ?? this.idle.get(path))?.folder;
  }

  queueFor({ root, path }: Target): Queue {
    const queue = this.active.get(path) ?? new Queue(this.session, this.folderAt(path) ?? new Folder(root, path), this);
    this.active.set(path, queue);
    this.idle.delete(path);
    return queue;
  }

  onQueueIdle(queue: Queue): void {
    if (this.active.get(queue.folder.path) !== queue) return;
    this.active.delete(queue.folder.path);
    this.sweepLater(queue.folder);
  }

  sweepLater(folder: Folder): void {
    if (this.session.ended) return;
    this.idle.delete(folder.path);
    this.idle.set(folder.path, { folder, since: monotonicNow() });
    this.sweepTimer ??= setTimeout(() => this.sweepIdle(IDLE_TIME), SWEEP_INTERVAL).unref();
  }

  sweepNow({ root, path }: Folder): Promise<void> {
    this.idle.delete(path);
    return this.sweeper.sweep(root, path);
  }

  /** Before the session is closed. */
  sweepAll(): Promise<void> {
    this.sweepIdle(0);
    return this.sweeper.finish();
  }

  /** A root that is in use is searched now and then for what crashed processes left. */
  searchLater(root: string): void {
    if (this.searchTimers.has(root) || this.session.ended) return;
    const search = (): void => {
      this.searchTimers.delete(root);
      void this.sweeper.search(root, (path) => this.folderAt(path) !== undefined);
    };
    this.searchTimers.set(root, setTimeout(search, SEARCH_DELAY).unref());
  }

  /** As the session is closed. */
  stopTimers(): void {
    for (const timer of [this.sweepTimer, ...this.searchTimers.values()]) clearTimeout(timer);
  }

  private sweepIdle(idleTime: number): void {
    clearTimeout(this.sweepTimer);
    const latest = monotonicNow() - idleTime;
    for (const { folder, since } of this.idle.values()) {
      if (since > latest) break;
      void this.sweepNow(folder);
    }
    const again = (): void => this.sweepIdle(IDLE_TIME);
    this.sweepTimer = this.idle.size > 0 ? setTimeout(again, SWEEP_INTERVAL).unref() : undefined;
  }
}
