import { waitFor } from '../../scripts/wait-for';
import { JOBS } from './jobs';
import type { Replica } from './replica';

/** Only a lock that is stuck for good takes this long, even on a starved machine. */
const PATIENCE = 120_000;
/** A plain lock promises no order, and with holds this long it can take a replica many seconds to win one. */
const LONG_HOLD = 200;

/** Waits until every replica and every job has had a new grant; if `thorough`, every job in every replica. */
export async function awaitProgress(replicas: Replica[], thorough: boolean): Promise<void> {
  // A short wait can lose every time; the patient jobs on the same name speak for it.
  const jobs = Object.entries(JOBS).filter(([, { options }]) => options?.waitTimeout === undefined);
  const countGrants = () => Promise.all(replicas.map(async ({ controls }) => (await controls.call('status')).grants));
  const before = await countGrants();
  let stuck: string[] = [];
  const hasResumed = async () => {
    const after = await countGrants();
    const isIdle = (replica: number, title: string) => after[replica]![title] === before[replica]![title];
    stuck = replicas.filter((_, index) => jobs.every(([title]) => isIdle(index, title))).map(({ name }) => name);
    for (const [title, { hold }] of jobs) {
      const idle = replicas.filter((_, index) => isIdle(index, title)).map(({ name }) => name);
      const mayBeIdle = thorough && hold <= LONG_HOLD ? 0 : replicas.length - 1;
      if (idle.length > mayBeIdle) stuck.push(`"${title}" in ${idle.join(', ')}`);
    }
    return stuck.length === 0;
  };
  await waitFor('progress', hasResumed, PATIENCE).catch((error: Error) => {
    throw new Error(`${error.message}; no grant for ${stuck.join('; ')}`);
  });
}
