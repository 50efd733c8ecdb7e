import { startZookeeper } from '../../../scripts/zookeeper/launcher';
import { startApplication } from '../application';
import { killLeaderAndLock } from '../leader-kill';

const TARGET = 1000;

/** Times the first grant after each leader kill, with default options. Resolves with what failed. */
export async function timeFailovers(kills: number): Promise<string[]> {
  // The tick of ZooKeeper's sample configuration.
  const ensemble = await startZookeeper({ servers: 3, tickTime: 2000 });
  const { locks, close } = await startApplication({ connect: ensemble.connect });
  const failures: string[] = [];
  try {
    await using held = await locks.acquire('held throughout');
    for (let kill = 1; kill <= kills; kill++) {
      const { servingAfter, grantedAfter } = await killLeaderAndLock(ensemble, locks);
      await held.assertHeld();
      const lag = Math.round(grantedAfter - servingAfter);
      console.log(`Leader kill ${kill}: serving after ${Math.round(servingAfter)} ms, first grant ${lag} ms later`);
      if (lag >= TARGET) failures.push(`the first grant after leader kill ${kill} took ${TARGET} ms or more`);
      await Promise.all(ensemble.servers.map((server) => server.start()));
      await ensemble.serving();
    }
    return failures;
  } finally {
    await close();
    await ensemble.stop();
  }
}
