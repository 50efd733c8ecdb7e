// Stored format: where things lie under a root path, and what a lock's node says.
import { hostname } from 'node:os';
import { escapeName } from './names';

const HOLDER_DATA_START = `{"v":1,"host":${JSON.stringify(hostname())},"pid":${process.pid},"since":"`;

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
