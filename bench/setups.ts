import type { LaunchOptions } from '../scripts/zookeeper/launcher';

export interface Setup {
  title: string;
  zookeeper: LaunchOptions;
  /** Each process reaches ZooKeeper through a link of its own, whose latency the workload sets. */
  hasLinks?: boolean;
  /** The server also has a port for mutual TLS. */
  isSecure?: boolean;
}

// The server would reap the empty folders that one contestant leaves during the runs of the next.
const jvmArgs = ['-Dznode.container.checkIntervalMs=86400000'];

export const SETUPS = {
  network: { title: 'One server across a network', zookeeper: { jvmArgs }, hasLinks: true },
  loopback: { title: 'One server on loopback', zookeeper: { jvmArgs } },
  ensemble: { title: 'Three servers on loopback', zookeeper: { servers: 3, jvmArgs } },
  stock: { title: 'One server with default settings', zookeeper: { stock: true } },
  tls: { title: 'One Netty server on loopback, with a plain and a TLS port', zookeeper: { jvmArgs }, isSecure: true },
} satisfies Record<string, Setup>;

export type SetupName = keyof typeof SETUPS;

export const SETUP_NAMES = Object.keys(SETUPS) as SetupName[];
