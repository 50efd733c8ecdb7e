import { Code, expectOk, NodeKind } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import { type Contender, UNWATCHABLE_RETRY } from './contender';
import { holderData } from '../format/layout';
import { prepareRoot } from './root';
import { OwnedNode } from './owned-node';

/**
 * Where holds are as brief as a request, failed creates take up most of the server's log and delay the holder's delete.
 * So a process that loses a race to such a hold stays out for up to this long.
 */
const MAX_PAUSE = 24;

/**
 * Creates the lock's node, and tries again whenever the node in the way has gone. Resolves with `'folder'` if ordered
 * callers have a queue at the path, and with `undefined` if the attempt was abandoned and has left no node.
 *
 * @param deference How often to look before creating, which lets others go first. It falls with each holder seen.
 */
export async function createWithRetry(
  contender: Contender,
  deference: number,
): Promise<OwnedNode | 'folder' | undefined> {
  const { session, root, path, wakeup, room } = contender;
  let looksLeft = deference;
  let lastHolder: number | undefined;
  while (!contender.abandoned) {
    const facts = { session, root, path, data: holderData(), isQueueEntry: false, createdAt: monotonicNow() };
    const isDeferring = looksLeft-- > 0 && !room.hasOverdue;
    if (!isDeferring) {
      const created = await session.persist(['create', path, facts.data, NodeKind.Ephemeral]);
      if (created.code === Code.Ok) return new OwnedNode(facts);
      if (expectOk(created, path, Code.NodeExists, Code.NoNode).code === Code.NoNode) {
        await prepareRoot(session, root);
        continue;
      }
    }

    wakeup.reset();
    session.watch(path, wakeup.ring);
    try {
      // Not with exists(): on a missing node, that would leave a watch that nothing can remove.
      const found = await session.persist(['get', path, !contender.abandoned]);
      const { code, stat } = expectOk(found, path, Code.NoNode, Code.NoAuth);
      // Our create went through and its reply was lost. It cannot be an older node of ours: a session has one
      // contender for a path, and that starts only when the last node is certain to be gone.
      if (stat?.owner === 'us') return new OwnedNode(facts);
      if (stat?.owner === 'none') return 'folder';
      if (code === Code.NoNode && isDeferring) continue;

      const seenAt = monotonicNow();
      const holder = stat?.czxid ?? 0;
      const hasLostRace = lastHolder !== undefined && (code === Code.NoNode || holder !== lastHolder);
      [lastHolder, looksLeft] = [holder, --deference];
      if (code !== Code.NoNode) {
        room.timeOutOverdue(facts.createdAt);
        if (!maySleep(contender)) continue;
        await wakeup.sleep(Math.min(contender.retryInterval, code === Code.NoAuth ? UNWATCHABLE_RETRY : Infinity));
      }
      const wasBrief = monotonicNow() - seenAt < seenAt - facts.createdAt;
      if (hasLostRace && wasBrief && maySleep(contender)) await wakeup.sleep(Math.random() * MAX_PAUSE);
    } finally {
      session.unwatch(path, wakeup.ring);
    }
  }
  return undefined;
}

function maySleep({ abandoned, room }: Contender): boolean {
  return !abandoned && !room.hasOverdue;
}
