import { mkdtempSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { waitFor } from '../wait-for';
import { cacheFolder } from './cache';
import { findOrGetZookeeper } from './installation';
import { Janitor } from './janitor';
import { reservePorts, type PortReservation } from './ports';
import { Server, type Settings } from './server';

export type { Server };

export interface LaunchOptions {
  servers?: 1 | 3;
  tickTime?: number;
  /** The timings of ZooKeeper's sample configuration, in place of the short ones that keep tests quick. */
  stock?: boolean;
  /** Lines of zoo.cfg, which override the launcher's own. */
  config?: Settings;
  jvmArgs?: string[];
}

export interface Stats {
  /** Client requests answered by the running servers since each started. Pings count; four-letter words do not. */
  requests: number;
  watches: number;
  ephemerals: number;
  nodes: number;
}

const PORTS_PER_SERVER = 3;
const STOCK_TIMINGS = { tickTime: 2000, initLimit: 10, syncLimit: 5 };

/** Starts a throwaway ZooKeeper on loopback, and resolves once it serves. */
export async function startZookeeper(options: LaunchOptions = {}): Promise<Ensemble> {
  const { servers: size = 1, tickTime = 200, stock, config } = options;
  const jvmArgs = [...(stock ? [] : ['-Dznode.container.checkIntervalMs=500']), ...(options.jvmArgs ?? [])];
  const installation = findOrGetZookeeper();
  const ports = await reservePorts(size * PORTS_PER_SERVER);
  // Not the system's temporary folder: that is often in memory, where fsync would cost nothing.
  const folder = mkdtempSync(join(cacheFolder('data'), 'zookeeper-'));
  const janitor = new Janitor(folder);

  const members = Array.from({ length: size }, (_, index) => ({
    id: index + 1,
    port: ports.first + index * PORTS_PER_SERVER,
  }));
  const peers = members.map(({ id, port }) => [`server.${id}`, `127.0.0.1:${port + 1}:${port + 2}`] as const);
  const shortTimings = {
    tickTime,
    // In ticks. Generous, so that a busy machine does not cause elections of its own.
    initLimit: Math.ceil(10_000 / tickTime),
    syncLimit: Math.ceil(4_000 / tickTime),
    minSessionTimeout: Math.min(2 * tickTime, 1_000),
    maxSessionTimeout: 60_000,
  };
  const settings: Settings = {
    ...(stock ? STOCK_TIMINGS : shortTimings),
    maxClientCnxns: 0,
    'admin.enableServer': 'false',
    '4lw.commands.whitelist': '*',
    ...(size > 1 && Object.fromEntries(peers)),
    ...config,
  };
  const servers = members.map(
    ({ id, port }) =>
      new Server({ id, port, folder: join(folder, `server-${id}`), settings, jvmArgs, installation, janitor }),
  );

  const ensemble = new Ensemble(servers, folder, ports, janitor);
  try {
    await Promise.all(servers.map((server) => server.start()));
    await ensemble.serving();
  } catch (error) {
    await ensemble.stop();
    throw error;
  }
  return ensemble;
}

export class Ensemble {
  readonly connect: string;

  constructor(
    readonly servers: Server[],
    private readonly folder: string,
    private readonly ports: PortReservation,
    private readonly janitor: Janitor,
  ) {
    this.connect = servers.map(({ port }) => `127.0.0.1:${port}`).join(',');
  }

  /** Waits out any election. A lone server counts as the leader. */
  leader(): Promise<Server> {
    return waitFor('ZooKeeper to have a leader', async () => {
      const modes = await Promise.all(this.servers.map((server) => server.mode()));
      return this.servers[modes.findIndex((mode) => mode === 'leader' || mode === 'standalone')];
    });
  }

  /** Resolves once every running server accepts sessions. */
  async serving(): Promise<void> {
    await waitFor(`ZooKeeper to serve on ${this.connect}`, async () => {
      for (const server of this.servers) server.assertNotCrashed();
      const modes = await Promise.all(this.running.map((server) => server.mode()));
      return modes.every((mode) => mode !== undefined);
    });
  }

  async stats(): Promise<Stats> {
    const reports = await Promise.all(this.running.map((server) => server.metrics()));
    const leader = reports.find((metrics) => metrics.zk_server_state !== 'follower');
    if (!leader) throw new Error('ZooKeeper has no leader to take statistics from');
    const sum = (name: string): number => reports.reduce((total, metrics) => total + Number(metrics[name]), 0);
    return {
      // The packet counter includes four-letter words; the latency summaries have one sample for each real request.
      requests: sum('zk_cnt_readlatency') + sum('zk_cnt_updatelatency'),
      watches: sum('zk_watch_count'),
      ephemerals: Number(leader.zk_ephemerals_count),
      nodes: Number(leader.zk_znode_count),
    };
  }

  /** @param keepDataIn Where to move the servers' data and logs, which are otherwise deleted. */
  async stop(keepDataIn?: string): Promise<void> {
    await Promise.all(this.servers.map((server) => server.kill()));
    if (keepDataIn) await rename(this.folder, keepDataIn);
    await rm(this.folder, { recursive: true, force: true });
    this.janitor.dismiss();
    this.ports.release();
  }

  private get running(): Server[] {
    return this.servers.filter((server) => server.running);
  }
}
