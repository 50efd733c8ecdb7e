import { setTimeout as delay } from 'node:timers/promises';
import type { Ensemble } from '../../../scripts/zookeeper/launcher';
import { BRIEFLY, durationIn, type Scene, WITHIN_THE_LEASE, AROUND_EXPIRY } from './scene';

/** The servers did not come back by themselves. */
export class ServersError extends Error {}

export const ENSEMBLE_FAULTS: Record<string, (scene: Scene) => Promise<void>> = {
  async 'kill the leader'({ ensemble }) {
    const leader = await ensemble.leader();
    await leader.kill();
    await awaitServers(ensemble);
    await leader.start();
  },
  async 'lose and regain quorum'(scene) {
    const servers = scene.random.shuffle(scene.ensemble.servers).slice(1);
    await Promise.all(servers.map((server) => server.kill()));
    await delay(durationIn(scene, [BRIEFLY, WITHIN_THE_LEASE, AROUND_EXPIRY]));
    await Promise.all(servers.map((server) => server.start()));
    await awaitServers(scene.ensemble);
  },
};

/** Each server must be able to read back all that it has stored. */
export async function restartEveryServer(ensemble: Ensemble): Promise<void> {
  await awaitServers(ensemble);
  await Promise.all(ensemble.servers.map((server) => server.kill()));
  await Promise.all(ensemble.servers.map((server) => server.start()));
  await awaitServers(ensemble);
}

export async function awaitServers(ensemble: Ensemble): Promise<void> {
  await ensemble.serving().catch((error: Error) => {
    throw new ServersError(error.message);
  });
}

/** The ids of those whose trees have other digests than the leader's. Every guarantee assumes that there are none. */
export async function divergedServers({ servers }: Ensemble): Promise<number[]> {
  // One that is in an election answers nothing, and is asked again after the next round.
  const reports = await Promise.all(servers.map((server) => server.metrics().catch(() => undefined)));
  return reports.flatMap((metrics, index) => (Number(metrics?.zk_digest_mismatches_count) > 0 ? [index + 1] : []));
}
