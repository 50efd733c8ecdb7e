import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { availableParallelism, cpus, machine, totalmem, type } from 'node:os';
import { type Family, usesRedis } from '../contestants';
import type { Arena } from '../harness/arena';
import { PEERS_FOLDER } from '../peers/require-peer';

export function describeHardware(): string {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GB of memory`;
  return `${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory}, ${type()} on ${machine()}`;
}

export async function describeVersions({ zookeeper }: Arena, families: Family[]): Promise<string[]> {
  const server = await zookeeper.servers[0]!.command('envi');
  const versions = [
    `Node ${process.versions.node}`,
    `Nest ${packageVersion('.', '@nestjs/core')}`,
    `the zookeeper addon ${packageVersion('.', 'zookeeper')}`,
    `ZooKeeper ${versionAfter('zookeeper.version=', server)}`,
    `Java ${versionAfter('java.version=', server)}`,
  ];
  if (families.includes('curator')) {
    versions.push(`Curator ${versionAfter('\t', output('dpkg-query', '--show', 'libcurator-recipes-java'))}`);
  }
  const redisLocks = families.filter(usesRedis);
  if (redisLocks.length > 0) versions.push(`Redis ${versionAfter('v=', output('redis-server', '--version'))}`);
  return [...versions, ...redisLocks.map((name) => `${name} ${packageVersion(PEERS_FOLDER, name)}`)];
}

function output(program: string, ...args: string[]): string {
  return execFileSync(program, args, { encoding: 'utf8' });
}

function versionAfter(marker: string, text: string): string | undefined {
  return /^\d+(\.\d+)*/.exec(text.split(marker)[1] ?? '')?.[0];
}

function packageVersion(folder: string, name: string): string {
  const manifest = readFileSync(`${folder}/node_modules/${name}/package.json`, 'utf8');
  return (JSON.parse(manifest) as { version: string }).version;
}
