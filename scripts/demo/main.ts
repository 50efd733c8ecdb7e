import { startZookeeper } from '../zookeeper/launcher';
import { showHolds } from './holds';
import { showOrders } from './orders';
import { withReplicas } from './replicas';
import { showTicks } from './ticks';

const REPLICAS = 4;

async function withZookeeper<T>(work: (connect: string) => Promise<T>): Promise<T> {
  const given = process.env.ZOOKEEPER_CONNECT;
  if (given) return work(given);

  console.log('Starting a throwaway ZooKeeper');
  const zookeeper = await startZookeeper();
  try {
    return await work(zookeeper.connect);
  } finally {
    await zookeeper.stop();
  }
}

async function main(): Promise<void> {
  const faults = await withZookeeper((connect) => {
    console.log(`Starting ${REPLICAS} replicas of the sample app, on ZooKeeper at ${connect}`);
    return withReplicas(REPLICAS, connect, async (replicas) => {
      const readyAt = Date.now();
      return [...(await showHolds(replicas)), ...(await showOrders(replicas)), ...(await showTicks(replicas, readyAt))];
    });
  });

  if (faults.length > 0) throw new Error(faults.join('; '));
  console.log('\nPASSED: no overlap, no oversell under the lock, and one run for each tick');
}

main().catch((error: Error) => {
  console.error(`\nFAILED: ${error.message}`);
  process.exitCode = 1;
});
