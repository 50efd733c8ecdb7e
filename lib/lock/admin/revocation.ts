import { LockTimeoutError } from '../../errors';
import { ANY_VERSION, Code, expectOk, NodeKind } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import type { Session } from '../../zookeeper/session';
import { type Participant, type Sighting, survey } from './inspection';
import { lockPath, revocationPath } from '../format/layout';
import { Wakeup } from '../../zookeeper/wakeup';

/** A holder looks for a revocation only after a while, so a shorter wait would fail by design. */
const MIN_WAIT = 1000;
const RENEWAL_INTERVAL = 1000;

/**
 * Asks the present holders to give up, and resolves with them once they have. We delete nothing: by the time a delete
 * arrived, the node could be a successor's.
 */
export async function revokeLock(session: Session, root: string, name: string, wait: number): Promise<Participant[]> {
  const holders = (await survey(session, lockPath(root, name))).filter(({ holds }) => holds);
  if (holders.some(({ participant }) => participant.pid === undefined)) {
    throw new LockTimeoutError(name, 'another kind of client holds it, and cannot be asked to give it up');
  }
  const deadline = monotonicNow() + Math.max(wait, MIN_WAIT);
  const outcomes = await Promise.all(holders.map((holder) => askToGiveUp(session, root, holder, deadline)));
  if (outcomes.includes(false)) throw new LockTimeoutError(name, 'its holder did not respond to the revocation');
  return holders.map(({ participant }) => participant);
}

async function askToGiveUp(session: Session, root: string, holder: Sighting, deadline: number): Promise<boolean> {
  const { node } = holder.participant;
  const { czxid } = holder.stat!;
  const marker = revocationPath(root, czxid);
  const wakeup = new Wakeup();
  try {
    while (monotonicNow() < deadline) {
      // Made anew each round, because another revoker that gives up deletes it.
      const created = expectOk(await session.send(['create', marker, '', NodeKind.Ephemeral]), root, Code.NodeExists);
      // The write wakes the holder. On a successor it does no harm: the marker is not for it.
      if (created.code === Code.Ok) void session.send(['set', node, holder.data ?? '', ANY_VERSION]);
      session.watch(node, wakeup.ring);
      const { stat } = expectOk(await session.send(['get', node, true]), node, Code.NoNode);
      if (stat?.czxid !== czxid) return true;
      await wakeup.sleep(Math.min(deadline - monotonicNow(), RENEWAL_INTERVAL));
    }
    return false;
  } finally {
    session.unwatch(node, wakeup.ring);
    await session.whileAnswering(session.persist(['delete', marker]));
  }
}
