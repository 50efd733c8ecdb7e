import { type Change, type Client, type ClientListener, Code, type Reply, type Request } from '../zookeeper/client';
import type { MemoryTree, TreeSession } from './memory-tree';

let sessionCount = 0;

/** A session on a tree in memory. It uses promises and no timers, so it works under fake timers too. */
export class MemoryClient implements Client, TreeSession {
  readonly id = String(++sessionCount);
  private isConnected = false;

  constructor(
    private readonly tree: MemoryTree,
    private readonly listener: ClientListener,
  ) {
    void Promise.resolve().then(() => this.connect());
  }

  async send(request: Request): Promise<Reply> {
    if (!this.isConnected) return { code: Code.ConnectionLoss };
    this.listener.onReply();
    return this.tree.apply(this, request);
  }

  async close(): Promise<void> {
    this.isConnected = false;
    this.tree.evict(this);
  }

  onWatch(path: string, change: Change): void {
    void Promise.resolve().then(() => this.listener.onWatch(path, change));
  }

  connect(): void {
    this.isConnected = true;
    this.listener.onLease(Infinity);
    this.listener.onConnected('in memory');
  }

  /** An outage that outlasts the session timeout: holders are told, then their nodes go. */
  disconnect(reason: string): void {
    this.isConnected = false;
    this.listener.onDisconnected(reason);
    this.listener.onLapse(reason);
    this.tree.evict(this);
  }
}
