import { LockTimeoutError } from '../../errors';
import { Code, expectOk } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import { NoAnswerError, type Session } from '../../zookeeper/session';
import { type Participant, type Sighting, survey } from './inspection';
import { FOLDER_DATA, lockPath, revocationPath } from '../format/layout';
import { mapLimited } from '../map-limited';
import type { OwnedNode } from '../recipes/owned-node';
import { tryMark } from '../recipes/try-create';
import { Wakeup } from '../../zookeeper/wakeup';

/** A holder looks for a revocation only after a while, so a shorter wait would fail by design. */
const MIN_WAIT = 1000;
const RENEWAL_INTERVAL = 1000;
const PARALLEL_REVOCATIONS = 256;
/** A process that is full of stuck locks must still be able to revoke them. */
const MARKER_RANK = 1;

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
  const outcomes = await mapLimited(holders, PARALLEL_REVOCATIONS, (holder) =>
    askToGiveUp(session, root, holder, deadline),
  );
  if (outcomes.includes(false)) throw new LockTimeoutError(name, 'its holder did not respond to the revocation');
  return holders.map(({ participant }) => participant);
}

async function askToGiveUp(session: Session, root: string, holder: Sighting, deadline: number): Promise<boolean> {
  const { node } = holder.participant;
  const { czxid } = holder.stat!;
  const wakeup = new Wakeup();
  let isWoken = false;
  let marking: Promise<OwnedNode | undefined> | undefined;
  try {
    do {
      // Each round until the marker is ours, because another revoker that gives up deletes its own.
      if (!(await marking)) {
        marking = tryMark(session, root, revocationPath(root, czxid), MARKER_RANK);
        const outcome = await session.whileAnswering(marking.then((marker) => ({ marker })));
        if (!outcome) throw new NoAnswerError(session);
      }
      session.watch(node, wakeup.ring);
      const { stat } = expectOk(await session.ask(['get', node, true]), node, Code.NoNode);
      if (stat?.czxid !== czxid) return true;
      if (!isWoken && (await marking)) isWoken = await wake(session, holder, stat.version);
      await wakeup.sleep(Math.min(deadline - monotonicNow(), RENEWAL_INTERVAL));
    } while (monotonicNow() < deadline);
    return false;
  } finally {
    session.unwatch(node, wakeup.ring);
    if (marking) await session.whileAnswering(marking.then((marker) => marker?.remove()).catch(() => {}));
  }
}

/**
 * Writes to the holder's node, which makes it look for the marker. A write cannot be aimed, and may land on a folder
 * that has just taken the node's place. Without its data nobody would sweep that folder, so a read goes just ahead.
 */
async function wake(
  session: Session,
  { participant: { node }, data = '' }: Sighting,
  version: number,
): Promise<boolean> {
  const [before, written] = await Promise.all([
    session.send(['get', node, false]),
    session.send(['set', node, data, version]),
  ]);
  if (written.stat && before.data === FOLDER_DATA && before.stat?.czxid === written.stat.czxid) {
    await session.send(['set', node, FOLDER_DATA, written.stat.version]);
  }
  return written.code === Code.Ok;
}
