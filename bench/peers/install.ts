import { execFileSync, spawnSync } from 'node:child_process';
import { delimiter } from 'node:path';
import { cacheFolder } from '../../scripts/zookeeper/cache';
import { ensureDebianPackages } from '../../scripts/zookeeper/debian';
import { type Family, usesRedis } from '../contestants';
import { PEERS_FOLDER } from './require-peer';

const JARS = ['slf4j-nop', 'slf4j-api', 'zookeeper', 'guava', 'curator-client', 'curator-framework', 'curator-recipes'];

export function curatorClassPath(): string {
  return [cacheFolder('bench/classes'), ...JARS.map((jar) => `/usr/share/java/${jar}.jar`)].join(delimiter);
}

/** Gets whatever these families need and the machine lacks. */
export function installPeers(families: Family[]): void {
  if (families.includes('curator')) installCurator();
  if (families.some(usesRedis)) installRedisLocks();
}

function installCurator(): void {
  ensureDebianPackages(['libcurator-recipes-java', 'libzookeeper-java', 'default-jdk-headless']);
  const args = ['-cp', curatorClassPath(), '-d', cacheFolder('bench/classes'), 'bench/workers/CuratorWorker.java'];
  execFileSync('javac', args, { stdio: 'inherit' });
}

function installRedisLocks(): void {
  ensureDebianPackages(['redis-server']);
  const prefix = ['--prefix', PEERS_FOLDER];
  if (spawnSync('npm', ['ls', ...prefix]).status === 0) return;
  console.error('Installing the Redis locks');
  const quiet = ['--no-audit', '--no-fund', '--loglevel=error'];
  execFileSync('npm', ['ci', ...prefix, '--ignore-scripts', ...quiet], { stdio: 'inherit' });
}
