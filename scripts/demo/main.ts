import { startZookeeper } from '../zookeeper/launcher';
import { startDatabase } from './database';
import { showHolds } from './holds';
import { showOrders } from './orders';
import { startReplicas } from './replicas';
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

async function withDatabase<T>(work: (url: string) => Promise<T>): Promise<T> {
  const given = process.env.DATABASE_URL;
  if (given) {
    console.log('Keeping the stock in a table of its own, in the database at DATABASE_URL');
    return work(given);
  }

  console.log('Starting a throwaway PostgreSQL (PGlite)');
  const database = await startDatabase();
  try {
    return await work(database.url);
  } finally {
    await database.stop();
  }
}

/** Returns what went wrong. */
async function show(connect: string, databaseUrl: string): Promise<string[]> {
  console.log(`Starting ${REPLICAS} replicas of the sample app, on ZooKeeper at ${connect}`);
  const { replicas, stop } = await startReplicas(REPLICAS, { ZOOKEEPER_CONNECT: connect, DATABASE_URL: databaseUrl });
  const readyAt = Date.now();
  try {
    return [
      ...(await showHolds(replicas, connect)),
      ...(await showOrders(replicas)),
      ...(await showTicks(replicas, readyAt)),
    ];
  } finally {
    await stop();
  }
}

async function main(): Promise<void> {
  const faults = await withZookeeper((connect) => withDatabase((url) => show(connect, url)));
  if (faults.length > 0) throw new Error(faults.join('; '));
  console.log('\nPASSED: no overlap, no oversell under the lock, and one run for each tick');
}

main().catch((error: Error) => {
  console.error(`\nFAILED: ${error.message}`);
  process.exitCode = 1;
});
