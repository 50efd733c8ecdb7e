import { setTimeout as delay } from 'node:timers/promises';
import type { Ensemble } from '../../../scripts/zookeeper/launcher';
import { BRIEFLY, durationIn, type Scene, WITHIN_THE_LEASE, AROUND_EXPIRY } from './scene';

/** The servers did not come back by themselves, or came back with different data. */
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

/** Every guarantee assumes that they do. Each server compares a digest of its tree with the leader's after each write. */
export async function assertServersAgree({ servers }: Ensemble): Promise<void> {
  for (const [index, server] of servers.entries()) {
    // One that is in an election answers nothing, and is asked again after the next round.
    const metrics = await server.metrics().catch(() => undefined);
    if (Number(metrics?.zk_digest_mismatches_count) > 0) {
      throw new ServersError(`server ${index + 1} has other data than the leader, so ZooKeeper itself is at fault`);
    }
  }
}
