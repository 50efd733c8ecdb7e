import { Code, expectOk, type Reply, type Request } from '../zookeeper/client';
import { NoAnswerError, type Session } from '../zookeeper/session';
import type { Holder } from './tick-record';

/** A way to ZooKeeper. `ask` resolves only with a conclusive reply. */
export interface Channel {
  readonly session: Session;
  ask(request: Request): Promise<Reply>;
}

/** For those who hold no lock. During an outage it rejects with `NoAnswerError` at once. */
export function unlockedChannel(session: Session): Channel {
  const ask = (request: Request): Promise<Reply> =>
    session.isReachable ? session.ask(request) : Promise.reject(new NoAnswerError(session));
  return { session, ask };
}

/** The reply has no `stat` if the node is missing. */
export async function get(channel: Channel, path: string, watch = false): Promise<Reply> {
  return expectOk(await channel.ask(['get', path, watch]), path, Code.NoNode);
}

/** When the run began by ZooKeeper's clock, or `undefined` if its node has gone. */
export async function heldSince(channel: Channel, holder: Holder, watch = false): Promise<number | undefined> {
  const { stat } = await get(channel, holder.node, watch);
  return stat?.czxid === holder.czxid ? stat.mtime : undefined;
}
