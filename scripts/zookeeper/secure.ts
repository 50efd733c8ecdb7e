import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { cacheFolder } from './cache';
import type { Identity } from './certificates';
import { type Ensemble, type LaunchOptions, startZookeeper } from './launcher';
import { reservePorts } from './ports';

export interface SecureOptions extends Omit<LaunchOptions, 'servers'> {
  identity: Identity;
  /** Requires client certificates from this authority. */
  clientCa?: string;
}

// The class path of Debian's ZooKeeper leaves some of these out. Java ignores those that are missing.
const NETTY_JARS = ['buffer', 'codec', 'common', 'handler', 'resolver', 'transport', 'transport-native-unix-common'];
const DEBIAN_NETTY = `-Xbootclasspath/a:${NETTY_JARS.map((jar) => `/usr/share/java/netty-${jar}.jar`).join(delimiter)}`;

/** Starts one server that has a `secureClientPort` beside its plain port. On Debian it needs libnetty-java. */
export async function startSecureZookeeper(options: SecureOptions): Promise<Ensemble & { securePort: number }> {
  const { identity, clientCa } = options;
  const ports = await reservePorts(1);
  const folder = mkdtempSync(join(cacheFolder('data'), 'stores-'));
  const cleanUp = (): void => rmSync(folder, { recursive: true, force: true });
  process.once('exit', cleanUp);
  writeFileSync(join(folder, 'keys.pem'), identity.key + identity.cert);
  writeFileSync(join(folder, 'trust.pem'), clientCa ?? identity.cert);
  const config = {
    secureClientPort: ports.first,
    secureClientPortAddress: '127.0.0.1',
    serverCnxnFactory: 'org.apache.zookeeper.server.NettyServerCnxnFactory',
    'ssl.keyStore.location': join(folder, 'keys.pem'),
    'ssl.trustStore.location': join(folder, 'trust.pem'),
    'ssl.clientAuth': clientCa ? 'need' : 'none',
    ...options.config,
  };
  const jvmArgs = [...(process.env.ZOOKEEPER_HOME ? [] : [DEBIAN_NETTY]), ...(options.jvmArgs ?? [])];
  const ensemble = await startZookeeper({ ...options, config, jvmArgs });
  const stopServers = ensemble.stop.bind(ensemble);
  const stop = async (): Promise<void> => {
    await stopServers();
    cleanUp();
    ports.release();
  };
  return Object.assign(ensemble, { securePort: ports.first, stop });
}
