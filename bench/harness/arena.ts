import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from '../../scripts/zookeeper/cache';
import { Authority } from '../../scripts/zookeeper/certificates';
import { Janitor } from '../../scripts/zookeeper/janitor';
import { type Ensemble, startZookeeper } from '../../scripts/zookeeper/launcher';
import { startSecureZookeeper } from '../../scripts/zookeeper/secure';
import { type Family, usesRedis } from '../contestants';
import { Link } from '../link/link';
import { type Setup, type SetupName, SETUPS } from '../setups';
import { startLocalServer } from './local-server';
import { Worker } from './worker';

/** The servers of one setup, and the workers that stay alive from one workload to the next. */
export class Arena {
  readonly scratchFolder = mkdtempSync(join(cacheFolder('bench'), 'scratch-'));
  readonly janitor = new Janitor(this.scratchFolder);
  private readonly pools = new Map<Family, Promise<Worker>[]>();
  private readonly links = new Map<number, Promise<Link>>();
  private readonly cleanUps: (() => unknown)[] = [];
  private redis?: Promise<string>;

  private constructor(
    readonly setup: SetupName,
    readonly zookeeper: Ensemble,
    private readonly ports: number[],
    readonly profileFolder?: string,
    private readonly authority?: Authority,
  ) {}

  static async open(setup: SetupName, profileFolder?: string): Promise<Arena> {
    const { zookeeper: options, isSecure }: Setup = SETUPS[setup];
    const authority = isSecure ? new Authority() : undefined;
    const zookeeper = await (authority
      ? startSecureZookeeper({ ...options, identity: authority.issueForLoopback(), clientCa: authority.ca })
      : startZookeeper(options));
    const leader = await zookeeper.leader();
    const leaderLast = [...zookeeper.servers.filter((server) => server !== leader), leader];
    const ports = leaderLast.map(({ port }) => port);
    return new Arena(setup, zookeeper, ports, profileFolder, authority);
  }

  async zookeeperAddress(processIndex: number = 0): Promise<string> {
    return `127.0.0.1:${this.hasLinks ? (await this.link(processIndex)).port : this.serverPort(processIndex)}`;
  }

  /** For `lockModule`, with a new client certificate. */
  secureAddress(): string {
    const { authority, zookeeper } = this;
    if (!authority || !('securePort' in zookeeper)) throw new Error(`The setup "${this.setup}" has no TLS port`);
    const file = join(mkdtempSync(join(this.scratchFolder, 'tls-')), 'options.json');
    writeFileSync(file, JSON.stringify({ ca: authority.ca, ...authority.issue('bench') }));
    return `127.0.0.1:${String(zookeeper.securePort)}?tls=${file}`;
  }

  /** Sets the milliseconds that the link adds to a round trip, for every contestant's nth process. */
  async setLatency(processIndex: number, latency: number): Promise<void> {
    if (this.hasLinks) (await this.link(processIndex)).latency = latency;
    else if (latency > 0) throw new Error(`The setup "${this.setup}" has no link to add latency to`);
  }

  workers(family: Family, count: number): Promise<Worker[]> {
    const pool = this.pools.get(family) ?? [];
    this.pools.set(family, pool);
    while (pool.length < count) pool.push(this.startWorker(family, pool.length));
    return Promise.all(pool.slice(0, count));
  }

  /** A worker outside the pools. */
  async startWorker(family: Family, processIndex: number): Promise<Worker> {
    const address = await this.addressFor(family, processIndex);
    const worker = new Worker(family, address, this.scratchFolder, this.profileFolder);
    this.janitor.watch(worker.process);
    await worker.ready;
    return worker;
  }

  afterClose(cleanUp: () => unknown): void {
    this.cleanUps.push(cleanUp);
  }

  async close(): Promise<void> {
    await Promise.all([...this.pools.values()].flat().map(async (worker) => (await worker).stop()));
    this.janitor.dismiss();
    await this.zookeeper.stop();
    for (const link of this.links.values()) (await link).close();
    for (const cleanUp of this.cleanUps) await cleanUp();
  }

  private async addressFor(family: Family, processIndex: number): Promise<string> {
    if (family === 'ours-tls') return this.secureAddress();
    return usesRedis(family) ? this.redisUrl() : this.zookeeperAddress(processIndex);
  }

  private get hasLinks(): boolean {
    const setup: Setup = SETUPS[this.setup];
    return setup.hasLinks ?? false;
  }

  /** The leader answers sooner than a follower, so every contestant's nth process gets the same server. */
  private serverPort(processIndex: number): number {
    return this.ports[processIndex % this.ports.length]!;
  }

  private link(processIndex: number): Promise<Link> {
    if (!this.links.has(processIndex)) this.links.set(processIndex, Link.open(this.serverPort(processIndex)));
    return this.links.get(processIndex)!;
  }

  private async redisUrl(): Promise<string> {
    this.redis ??= startLocalServer(this.janitor, (port) => ({
      program: 'redis-server',
      args: ['--bind', '127.0.0.1', '--port', port, '--save', '', '--dir', this.scratchFolder],
    }));
    return `redis://${await this.redis}`;
  }
}
