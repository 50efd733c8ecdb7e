import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from '../../scripts/zookeeper/cache';
import { Janitor } from '../../scripts/zookeeper/janitor';
import { type Ensemble, startZookeeper } from '../../scripts/zookeeper/launcher';
import { type Family, usesRedis } from '../contestants';
import { startLocalServer } from './local-server';
import { Worker } from './worker';

export type ServerCount = 1 | 3;

// The server would reap the empty folders that one contestant leaves during the runs of the next.
const NO_REAPING = '-Dznode.container.checkIntervalMs=86400000';

/** The servers of one setup, and the workers that stay alive from one workload to the next. */
export class Arena {
  readonly scratchFolder = mkdtempSync(join(cacheFolder('bench'), 'scratch-'));
  readonly janitor = new Janitor(this.scratchFolder);
  private readonly pools = new Map<Family, Worker[]>();
  private redis?: Promise<string>;

  private constructor(
    readonly zookeeper: Ensemble,
    private readonly addresses: string[],
    readonly profileFolder?: string,
  ) {}

  static async open(servers: ServerCount, profileFolder?: string): Promise<Arena> {
    const zookeeper = await startZookeeper({ servers, jvmArgs: [NO_REAPING] });
    const leader = await zookeeper.leader();
    const leaderLast = [...zookeeper.servers.filter((server) => server !== leader), leader];
    const addresses = leaderLast.map(({ port }) => `127.0.0.1:${port}`);
    return new Arena(zookeeper, addresses, profileFolder);
  }

  /** The leader answers sooner than a follower, so every contestant's nth process gets the same server. */
  zookeeperAddress(processIndex: number = 0): string {
    return this.addresses[processIndex % this.addresses.length]!;
  }

  async workers(family: Family, count: number): Promise<Worker[]> {
    const pool = this.pools.get(family) ?? [];
    this.pools.set(family, pool);
    while (pool.length < count) pool.push(await this.startWorker(family, pool.length));
    return pool.slice(0, count);
  }

  /** A worker outside the pools. */
  async startWorker(family: Family, processIndex: number): Promise<Worker> {
    const address = usesRedis(family) ? await this.redisUrl() : this.zookeeperAddress(processIndex);
    const worker = new Worker(family, address, this.scratchFolder, this.profileFolder);
    this.janitor.watch(worker.process);
    await worker.ready;
    return worker;
  }

  async close(): Promise<void> {
    await Promise.all([...this.pools.values()].flat().map((worker) => worker.stop()));
    this.janitor.dismiss();
    await this.zookeeper.stop();
  }

  private async redisUrl(): Promise<string> {
    this.redis ??= startLocalServer(this.janitor, (port) => ({
      program: 'redis-server',
      args: ['--bind', '127.0.0.1', '--port', port, '--save', '', '--dir', this.scratchFolder],
    }));
    return `redis://${await this.redis}`;
  }
}
