import { waitFor } from '../../scripts/wait-for';
import { JOBS } from './jobs';
import type { Replica } from './replica';

/** A plain lock promises no order, and with holds this long it can take a replica many seconds to win one. */
const LONG_HOLD = 200;

/** Waits until every job has been granted anew: in every replica, or in one if its holds are long. */
export async function awaitProgress(replicas: Replica[]): Promise<void> {
  const countGrants = () => Promise.all(replicas.map(async ({ controls }) => (await controls.call('status')).grants));
  const before = await countGrants();
  let stuck: string[] = [];
  await waitFor('progress', async () => {
    const after = await countGrants();
    stuck = Object.entries(JOBS).flatMap(([title, job]) => {
      // A short wait can lose every time; the patient jobs on the same name speak for it.
      if (job.options?.waitTimeout !== undefined) return [];
      const idle = replicas.filter((_, index) => after[index]![title] === before[index]![title]);
      const isStuck = job.hold > LONG_HOLD ? idle.length === replicas.length : idle.length > 0;
      return isStuck ? [`"${title}" in ${idle.map(({ name }) => name).join(', ')}`] : [];
    });
    return stuck.length === 0;
  }).catch((error: Error) => {
    throw new Error(`${error.message}; no grant for ${stuck.join('; ')}`);
  });
}
