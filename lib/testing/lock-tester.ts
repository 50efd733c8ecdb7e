import type { OnApplicationShutdown } from '@nestjs/common';
import { describeLock } from '../errors';
import type { Lock } from '../lock/lock';
import type { LockName } from '../lock/format/names';
import { toCall, withoutServers } from '../runtime/settings';
import type { LockOptions, ZookeeperLockModuleOptions } from '../zookeeper-lock.options';
import { ZookeeperLockService } from '../zookeeper-lock.service';
import { MemoryClient } from './memory-client';
import { MemoryTree } from './memory-tree';

/** Plays the rest of the cluster in a test. Get it with `app.get(LockTester)`. */
export class LockTester implements OnApplicationShutdown {
  /** @internal */
  readonly service: ZookeeperLockService;
  private readonly otherReplica: ZookeeperLockService;
  private readonly heldElsewhere: Lock[] = [];
  private client?: MemoryClient;

  /** @internal */
  constructor(options?: ZookeeperLockModuleOptions) {
    const tree = new MemoryTree();
    // Short, so that a lock which a test forgot to release does not time out its app.close().
    const shutdownTimeout = options?.shutdownTimeout ?? 1000;
    const local = { ...withoutServers(options), shutdownTimeout };
    this.service = new ZookeeperLockService(local, (_, listener) => (this.client = new MemoryClient(tree, listener)));
    this.otherReplica = new ZookeeperLockService(
      { ...local, holdTimeout: Infinity },
      (_, listener) => new MemoryClient(tree, listener),
    );
  }

  /** Takes the lock as another replica would. It is held until you release it or the application closes. */
  async holdElsewhere(name: LockName, options?: LockOptions): Promise<Lock> {
    const lock = await this.otherReplica.acquire(name, options);
    this.heldElsewhere.push(lock);
    return lock;
  }

  /**
   * Makes the application lose a lock that it holds: the signal aborts, and the call rejects with `LockLostError`.
   *
   * @throws Error if the application does not hold it.
   */
  lose(name: string, options?: Pick<LockOptions, 'rootPath'>): void {
    const { runtime } = this.service;
    const { root } = toCall(runtime.settings, name, options, 'inspect');
    if (runtime.forfeit(root, name, 'the test took it away')) return;
    throw new Error(`${describeLock(name)} cannot be lost: the application does not hold it`);
  }

  /** Cuts the application off. It loses its locks, and calls get `LockUnavailableError` when their wait runs out. */
  async disconnect(): Promise<void> {
    await this.service.runtime.start();
    this.client?.disconnect('the test cut the connection');
  }

  /** Ends the outage. Calls that are still waiting carry on. */
  reconnect(): void {
    this.client?.connect();
  }

  /** Nest calls this. */
  async onApplicationShutdown(): Promise<void> {
    await Promise.all(this.heldElsewhere.map((lock) => lock.release()));
    await this.otherReplica.runtime.close();
  }
}
