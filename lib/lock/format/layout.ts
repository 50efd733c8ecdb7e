// Stored format: where things lie under a root path, and what a lock's node says.
import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import { escapeName } from './names';

const HOLDER_DATA_START = `{"v":1,"host":${JSON.stringify(hostname())},"pid":${process.pid},"since":"`;

/** The data of a folder that is persistent and ours to remove. */
export const FOLDER_DATA = '{"v":1,"folder":"nestjs-zookeeper-lock"}';

export function lockPath(root: string, name: string): string {
  return `${root}/${escapeName(name)}`;
}

export function ticksPath(root: string): string {
  return `${root}/.ticks`;
}

/** While this node exists, the holder of the node with that `czxid` is asked to give up. */
export function revocationPath(root: string, czxid: number): string {
  return `${root}/.revoke-${czxid}`;
}

/** While this node exists, a caller of the lock at that path keeps losing the race for it. */
export function starvationPath(lock: string): string {
  const name = lock.lastIndexOf('/') + 1;
  return `${lock.slice(0, name)}.starving-${lock.slice(name)}`;
}

/** Only the session that owns this node may delete that folder. There are sixteen, so that replicas sweep side by side. */
export function sweeperPath(folder: string): string {
  const name = folder.lastIndexOf('/') + 1;
  return `${folder.slice(0, name)}.sweeper-${createHash('sha256').update(folder.slice(name)).digest('hex')[0]}`;
}

export function holderData(): string {
  return `${HOLDER_DATA_START}${new Date().toISOString()}"}`;
}

/** `undefined` for another client's node. */
export function parseHolderData(data = ''): { host: string; pid: number } | undefined {
  try {
    const { v, host, pid } = JSON.parse(data) as Record<string, unknown>;
    return typeof v === 'number' && typeof host === 'string' && typeof pid === 'number' ? { host, pid } : undefined;
  } catch {
    return undefined;
  }
}
