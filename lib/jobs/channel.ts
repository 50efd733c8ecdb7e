import { Code, expectOk, isInconclusive, type Reply, type Request } from '../zookeeper/client';
import type { Session } from '../zookeeper/session';
import type { Holder } from './tick-record';

/** A way to ZooKeeper. `ask` resolves only with a conclusive reply. */
export interface Channel {
  readonly session: Session;
  ask(request: Request): Promise<Reply>;
}

export class NoAnswerError extends Error {}

/** For those who hold no lock: it sends once, and rejects with `NoAnswerError` instead of waiting out an outage. */
export function unlockedChannel(session: Session): Channel {
  return {
    session,
    async ask(request) {
      const reply = session.isReachable ? await session.whileAnswering(session.send(request)) : undefined;
      if (reply && !isInconclusive(reply.code) && reply.code !== Code.SessionEnded) return reply;
      throw new NoAnswerError(`no answer from ZooKeeper: ${session.detail}`);
    },
  };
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
