import { Code, expectOk, NodeKind, type Reply } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import type { Session } from '../../zookeeper/session';
import { holderData } from '../format/layout';
import { Admission, type Allowance, bytesOf } from './admission';
import type { Win } from './attempt';
import { OwnedNode } from './owned-node';
import { prepareRoot } from './root';

export interface Creation {
  session: Session;
  root: string;
  path: string;
  /** Not waiting any more. The node takes it over, and if there is no node, it is ended. */
  allowance: Allowance;
  /** Reads the new node in the same round trip. */
  readsBack?: boolean;
  /** Reads the path after a failed create, for a caller that wants to watch it. */
  readHolder?: () => Promise<Reply>;
  beforeRemoval?: () => void;
}

/**
 * Creates an ephemeral node, or resolves with a read of what is in its place: `NoNode` if that has gone already.
 *
 * Nothing else in the session may want the path until the last node there is gone. Only so is a node that the session
 * owns sure to be this one, which is what settles a lost reply.
 */
export async function tryCreate(creation: Creation): Promise<Win | Reply> {
  const { session, root, path, allowance, beforeRemoval } = creation;
  const facts = { session, root, path, allowance, beforeRemoval, data: holderData(), createdAt: monotonicNow() };
  const creating = session.persist(['create', path, facts.data, NodeKind.Ephemeral]);
  let seen = creation.readsBack ? await session.send(['get', path, false]) : undefined;
  const created = await creating;
  // Whatever the code: it may answer a repeat, and an earlier try may have gone through.
  if (created.code !== Code.Ok) seen = await (creation.readHolder?.() ?? session.persist(['get', path, false]));

  const stat = seen?.stat?.owner === 'us' ? seen.stat : undefined;
  if (created.code === Code.Ok || stat) {
    allowance.endRequest();
    return { node: new OwnedNode({ ...facts, isQueueEntry: false }), stat };
  }
  allowance.end();
  if (expectOk(created, path, Code.NodeExists, Code.NoNode).code === Code.NoNode) await prepareRoot(session, root);
  return expectOk(seen!, path, Code.NoNode, Code.NoAuth);
}

/** For a node that only signals something. Resolves with `undefined` if it is someone else's, or there is no room now. */
export async function tryMark(
  session: Session,
  root: string,
  path: string,
  rank: number,
): Promise<OwnedNode | undefined> {
  const allowance = Admission.of(session).applyForRoom(bytesOf(path), rank);
  const outcome = allowance && (await tryCreate({ session, root, path, allowance }));
  return outcome && 'node' in outcome ? outcome.node : undefined;
}
