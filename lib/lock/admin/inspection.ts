import { Code, expectOk, HEARTBEAT, type Stat } from '../../zookeeper/client';
import type { Session } from '../../zookeeper/session';
import { lockPath, parseHolderData } from '../format/layout';
import { unescapeName } from '../format/names';
import { countHolders, type Mode, parseQueue } from '../recipes/queue-rule';

/** A holder of a lock, or a waiter with a place in its queue. */
export interface Participant {
  /** The full path of its node. */
  node: string;
  /** How it holds or wants the lock; a number is a semaphore's count of permits. */
  mode: Mode;
  /** When its node was created, by ZooKeeper's clock. Missing if the node's ACL hides it. */
  since?: Date;
  /** Missing for another client's node. */
  host?: string;
  /** Missing for another client's node. */
  pid?: number;
}

/** Who has a lock. Plain callers wait in their process's memory, so `waiters` does not show them. */
export interface LockInfo {
  /** The lock's name. */
  name: string;
  /** Empty when the lock is free. */
  holders: Participant[];
  /** In queue order. */
  waiters: Participant[];
}

export interface Sighting {
  participant: Participant;
  holds: boolean;
  data?: string;
  stat?: Stat;
}

export async function inspectLock(session: Session, root: string, name: string): Promise<LockInfo> {
  return toInfo(name, await survey(session, lockPath(root, name)));
}

export async function listLocks(session: Session, root: string): Promise<LockInfo[]> {
  await catchUp(session);
  const { children = [] } = expectOk(await session.send(['children', root]), root, Code.NoNode);
  const segments = children.filter((segment) => !segment.startsWith('.')).sort();
  const locks = await Promise.all(
    segments.map(async (segment) => toInfo(unescapeName(segment), await surveyNow(session, `${root}/${segment}`))),
  );
  return locks.filter(({ holders, waiters }) => holders.length + waiters.length > 0);
}

/** Every node that takes part in the lock at this path. */
export async function survey(session: Session, path: string): Promise<Sighting[]> {
  await catchUp(session);
  return surveyNow(session, path);
}

/** A read alone could come from a server that lags. */
async function catchUp(session: Session): Promise<void> {
  expectOk(await session.send(HEARTBEAT), HEARTBEAT[1], Code.NoNode);
}

async function surveyNow(session: Session, path: string): Promise<Sighting[]> {
  const node = await sight(session, path, 'exclusive', true);
  if (node?.stat?.owner !== 'none') return node ? [node] : [];
  const queue = parseQueue(expectOk(await session.send(['children', path]), path, Code.NoNode).children ?? []);
  const holders = countHolders(queue);
  const entries = queue.map((entry, place) => sight(session, `${path}/${entry.node}`, entry.mode, place < holders));
  return (await Promise.all(entries)).filter((entry) => entry !== undefined);
}

async function sight(session: Session, node: string, mode: Mode, holds: boolean): Promise<Sighting | undefined> {
  const { code, data, stat } = expectOk(await session.send(['get', node, false]), node, Code.NoNode, Code.NoAuth);
  if (code === Code.NoNode) return undefined;
  return {
    participant: { node, mode, since: stat && new Date(stat.ctime), ...parseHolderData(data) },
    holds,
    data,
    stat,
  };
}

function toInfo(name: string, sightings: Sighting[]): LockInfo {
  const those = (holding: boolean): Participant[] =>
    sightings.filter(({ holds }) => holds === holding).map(({ participant }) => participant);
  return { name, holders: those(true), waiters: those(false) };
}
