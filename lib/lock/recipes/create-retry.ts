import { Code, type Reply } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import type { Session } from '../../zookeeper/session';
import { Admission, type Allowance, bytesOf } from './admission';
import { type Attempt, UNWATCHABLE_RETRY, type Win } from './attempt';
import { Races, type Starvation } from './starvation';
import { tryCreate } from './try-create';

/** Why a plain caller must use the queue: there is a folder at the path, or there has to be one. */
export type Detour = 'folder' | 'starvation';

/**
 * Creates the lock's node, and tries again whenever the node in the way has gone. Resolves with `undefined` if the
 * attempt was abandoned and has left no node.
 */
export async function createWithRetry(
  session: Session,
  attempt: Attempt,
  starvation: Starvation,
): Promise<Win | Detour | undefined> {
  const { target, demand, wakeup } = attempt;
  const { root, path } = target;
  const races = new Races();
  let othersStarve: Promise<boolean> | undefined;
  const readHolder = (): Promise<Reply> => {
    wakeup.reset();
    session.watch(path, wakeup.ring);
    othersStarve = demand.needsVerdict ? undefined : starvation.look(path);
    // Not with exists(), which on a missing node would leave a watch that nothing can remove.
    return session.persist(['get', path, !attempt.isAbandoned]);
  };
  try {
    while (!attempt.isAbandoned) {
      const allowance = Admission.of(session).apply(bytesOf(path), attempt, wakeup.ring);
      if (allowance.isWaiting && !(await isAllowed(allowance, attempt))) continue;

      const askedAt = monotonicNow();
      const beforeRemoval = (): void => starvation.onRelease(path, askedAt, demand.size > 0);
      const readsBack = demand.wantsToken;
      const outcome = await tryCreate({ session, root, path, allowance, readsBack, readHolder, beforeRemoval });
      if ('node' in outcome) return outcome;
      attempt.noteFailedCreate();
      if (outcome.stat?.owner === 'none') return 'folder';

      races.record(outcome.stat);
      if (outcome.code !== Code.NoNode) demand.reportTaken(askedAt);
      if (races.isStarving || (await othersStarve)) return attempt.isAbandoned ? undefined : 'starvation';
      if (outcome.code === Code.NoNode || attempt.isAbandoned || demand.needsVerdict) continue;
      await wakeup.sleep(Math.min(demand.retryInterval, outcome.code === Code.NoAuth ? UNWATCHABLE_RETRY : Infinity));
    }
    return undefined;
  } finally {
    session.unwatch(path, wakeup.ring);
  }
}

/** Waits for the allowance. Ends it if the attempt is abandoned, or must apply anew for a caller of higher rank. */
async function isAllowed(allowance: Allowance, attempt: Attempt): Promise<boolean> {
  while (allowance.isWaiting && !attempt.isAbandoned && !allowance.isOutranked) await attempt.wakeup.sleep();
  if (!allowance.isWaiting && !attempt.isAbandoned) return true;
  allowance.end();
  return false;
}
