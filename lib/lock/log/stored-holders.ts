import { Code, expectOk, type Reply } from '../../zookeeper/client';
import type { Session } from '../../zookeeper/session';
import { parseHolderData } from '../format/layout';
import { countHolders, parseQueue } from '../recipes/queue-rule';
import { listSome, MAX_LISTED, quote } from './wording';

const GONE = 'Its holder has just gone';

/** A sentence on who holds the lock at this path. Unlike `survey`, it takes a few reads however long the queue is. */
export async function describeStoredHolders(session: Session, path: string): Promise<string> {
  const read = async (kind: 'get' | 'children', node: string): Promise<Reply> =>
    expectOk(await session.ask(kind === 'get' ? [kind, node, false] : [kind, node]), node, Code.NoNode, Code.NoAuth);
  try {
    const reply = await read('get', path);
    if (reply.code === Code.NoNode) return GONE;
    if (reply.stat?.owner !== 'none') return `It is held by ${describeNode(path, reply, 'since')}`;

    const queue = parseQueue((await read('children', path)).children ?? []);
    if (queue.length === 0) return `It has no holder now, but its node ${quote(path)} exists`;
    const count = countHolders(queue);
    const nodes = queue.slice(0, Math.min(count, MAX_LISTED)).map(({ node }) => `${path}/${node}`);
    const replies = await Promise.all(nodes.map((node) => read('get', node)));
    const holders = replies.flatMap((entry, index) =>
      entry.code === Code.NoNode ? [] : describeNode(nodes[index]!, entry, 'queued at'),
    );
    return holders.length > 0 ? `It is held by ${listSome(holders, count - nodes.length + holders.length)}` : GONE;
  } catch (error) {
    return `Its holder could not be read: ${quote((error as Error).message)}`;
  }
}

function describeNode(node: string, { data, stat }: Reply, createdMeans: string): string {
  const holder = parseHolderData(data);
  const who = holder ? `${quote(holder.host, 255)} pid ${holder.pid}` : `another kind of client at ${quote(node)}`;
  return stat ? `${who} ${createdMeans} ${new Date(stat.ctime).toISOString()}` : who;
}
