import {
  type Change,
  type Client,
  type ClientFactory,
  type ClientListener,
  type ClientSettings,
  Code,
  type Reply,
  type Request,
} from './client';
import { Lease } from './lease';

const SILENCE_CHECK_INTERVAL = 250;
const SILENT_CHECKS_ALLOWED = 4;
const CHECKS_ALLOWED = 40;

/** One ZooKeeper session as the lock sees it. Once ended, it stays ended, so no request reaches a later session. */
export class Session implements ClientListener {
  readonly lease = new Lease((reason) => this.report(reason));
  readonly hasAuth: boolean;
  ended = false;
  /** The latest word on the connection, for logs and errors. */
  detail = 'not connected yet';
  private connected = false;
  private replies = 0;
  private readonly client: Client;
  private readonly watchers = new Map<string, Set<(change: Change) => void>>();
  private awaitingConnection: (() => void)[] = [];

  constructor(
    createClient: ClientFactory,
    settings: ClientSettings,
    private readonly onChange: () => void,
    readonly warn: (message: string) => void,
  ) {
    this.hasAuth = settings.credentials !== undefined;
    this.client = createClient(settings, this);
  }

  get isReachable(): boolean {
    return this.connected && !this.lease.lapsed;
  }

  /** Sends the request once. */
  send(request: Request): Promise<Reply> {
    return this.ended ? Promise.resolve({ code: Code.SessionEnded }) : this.client.send(request);
  }

  /** Sends the request until its outcome is known, however long that takes. It must be safe to repeat. */
  async persist(request: Request): Promise<Reply> {
    for (;;) {
      const reply = await this.send(request);
      if (reply.code !== Code.ConnectionLoss) return reply;
      if (!this.connected && !this.ended) await new Promise<void>((resolve) => this.awaitingConnection.push(resolve));
    }
  }

  /** Calls back once when the node may have changed. Call it before the `get` that sets the watch on the server. */
  watch(path: string, watcher: (change: Change) => void): void {
    const watchers = this.watchers.get(path);
    if (watchers) watchers.add(watcher);
    else this.watchers.set(path, new Set([watcher]));
  }

  unwatch(path: string, watcher: (change: Change) => void): void {
    const watchers = this.watchers.get(path);
    if (watchers?.delete(watcher) && watchers.size === 0) this.watchers.delete(path);
  }

  /**
   * Calls back when ZooKeeper has answered nothing for a second, and after ten at the latest. A busy server, or a
   * blocked event loop of our own, does not count as silence. Returns a function that cancels.
   */
  onSilence(giveUp: () => void): () => void {
    let [replies, silentChecks, checks] = [this.replies, 0, 0];
    const timer = setInterval(() => {
      silentChecks = replies === this.replies ? silentChecks + 1 : 0;
      replies = this.replies;
      if (this.isReachable && silentChecks < SILENT_CHECKS_ALLOWED && ++checks < CHECKS_ALLOWED) return;
      clearInterval(timer);
      giveUp();
    }, SILENCE_CHECK_INTERVAL);
    return () => clearInterval(timer);
  }

  /** Waits for the work while ZooKeeper is answering. Resolves with `undefined` if it stops. */
  whileAnswering<T>(work: Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const cancel = this.onSilence(() => resolve(undefined));
      work.then(
        (result) => {
          cancel();
          resolve(result);
        },
        (error) => {
          cancel();
          reject(error);
        },
      );
    });
  }

  close(reason: string): Promise<void> {
    this.onEnded(reason);
    return this.client.close();
  }

  onReply(): void {
    this.replies++;
  }

  onConnected(detail: string): void {
    this.connected = true;
    this.report(detail);
    this.wakeAll();
  }

  onDisconnected(reason: string): void {
    this.connected = false;
    this.report(reason);
  }

  onLease(until: number): void {
    this.lease.extend(until);
  }

  onLapse(reason: string): void {
    this.lease.lapse(reason);
  }

  onWatch(path: string, change: Change): void {
    const watchers = this.watchers.get(path);
    this.watchers.delete(path);
    for (const watcher of watchers ?? []) watcher(change);
  }

  onEnded(reason: string): void {
    if (this.ended) return;
    [this.ended, this.connected] = [true, false];
    this.lease.lapse(reason);
    this.wakeAll();
  }

  private report(detail = this.detail): void {
    this.detail = detail;
    this.onChange();
  }

  private wakeAll(): void {
    for (const resolve of this.awaitingConnection.splice(0)) resolve();
    for (const path of Array.from(this.watchers.keys())) this.onWatch(path, 'unknown');
  }
}
