import { Code, expectOk, type Stat } from '../../zookeeper/client';
import type { Session } from '../../zookeeper/session';
import { lockPath, parseHolderData } from '../format/layout';
import { unescapeName } from '../format/names';
import { mapLimited } from '../map-limited';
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

/** Half of the session's open requests, so that a large listing leaves room for locks. */
const PARALLEL_READS = 256;

/** A node in a queue, which has not been read yet. */
interface Place {
  node: string;
  mode: Mode;
  holds: boolean;
}

export async function inspectLock(session: Session, root: string, name: string): Promise<LockInfo> {
  return toInfo(name, await survey(session, lockPath(root, name)));
}

export async function listLocks(session: Session, root: string): Promise<LockInfo[]> {
  await session.syncWithQuorum();
  const { children = [] } = expectOk(await session.ask(['children', root]), root, Code.NoNode);
  const segments = children.filter((segment) => !segment.startsWith('.')).sort();
  const paths = segments.map((segment) => `${root}/${segment}`);
  const surveys = await surveyAll(session, paths);
  return segments.flatMap((segment, index) =>
    surveys[index]!.length > 0 ? toInfo(unescapeName(segment), surveys[index]!) : [],
  );
}

/** Every node that takes part in the lock at this path. */
export async function survey(session: Session, path: string): Promise<Sighting[]> {
  await session.syncWithQuorum();
  return (await surveyAll(session, [path]))[0]!;
}

/** In two passes, because reading each folder's entries as it is found would multiply the open requests. */
async function surveyAll(session: Session, paths: readonly string[]): Promise<Sighting[][]> {
  const surveys: Sighting[][] = paths.map(() => []);
  const entries: (Place & { lock: number })[] = [];
  await mapLimited([...paths.entries()], PARALLEL_READS, async ([lock, path]) => {
    const node = await sight(session, { node: path, mode: 'exclusive', holds: true });
    if (node && node.stat?.owner !== 'none') surveys[lock]!.push(node);
    if (!node?.stat?.numChildren) return;
    const queue = parseQueue(expectOk(await session.ask(['children', path]), path, Code.NoNode).children ?? []);
    const holders = countHolders(queue);
    queue.forEach(({ node, mode }, place) =>
      entries.push({ lock, node: `${path}/${node}`, mode, holds: place < holders }),
    );
  });
  const sightings = await mapLimited(entries, PARALLEL_READS, (entry) => sight(session, entry));
  sightings.forEach((sighting, index) => sighting && surveys[entries[index]!.lock]!.push(sighting));
  return surveys;
}

async function sight(session: Session, { node, mode, holds }: Place): Promise<Sighting | undefined> {
  const { code, data, stat } = expectOk(await session.ask(['get', node, false]), node, Code.NoNode, Code.NoAuth);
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
