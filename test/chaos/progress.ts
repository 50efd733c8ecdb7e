import { waitFor } from '../../scripts/wait-for';
import type { Replica } from './replica';
import { ROUTINES } from './routines';

/** Only a lock that is stuck for good takes this long, even on a starved machine. */
export const PATIENCE = 90_000;

/** Waits until every replica and every routine has had a new grant; if `isThorough`, every routine in every replica. */
export async function awaitProgress(replicas: Replica[], isThorough: boolean): Promise<void> {
  const titles = Object.entries(ROUTINES)
    // A short wait can lose every time; the patient routines on the same name speak for it.
    .filter(([, { options, beat }]) => options?.waitTimeout === undefined && (isThorough || !beat))
    .map(([title]) => title);
  // The released build lets a replica with a slow link starve.
  const mayBeIdle = isThorough && !replicas.some(({ setup }) => setup.isReleased) ? 0 : replicas.length - 1;
  const countGrants = () => Promise.all(replicas.map(({ controls }) => controls.call('grants')));
  const before = await countGrants();
  let stuck: string[] = [];
  const hasResumed = async () => {
    const after = await countGrants();
    const isIdle = (replica: number, title: string) => after[replica]![title] === before[replica]![title];
    stuck = replicas.filter((_, index) => titles.every((title) => isIdle(index, title))).map(({ name }) => name);
    for (const title of titles) {
      const idle = replicas.filter((_, index) => isIdle(index, title)).map(({ name }) => name);
      if (idle.length > mayBeIdle) stuck.push(`"${title}" in ${idle.join(', ')}`);
    }
    return stuck.length === 0;
  };
  await waitFor('progress', hasResumed, PATIENCE).catch((error: Error) => {
    throw new Error(`${error.message}; no grant for ${stuck.join('; ')}`);
  });
}
