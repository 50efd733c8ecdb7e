import { randomUUID } from 'node:crypto';
import type { Replica } from './replicas';

const IN_STOCK = 10;
const ORDERS_PER_REPLICA = 10;
const SOLD = 201;
const SOLD_OUT = 410;

/** Sends more orders than there is stock, without the lock and with it. Returns what went wrong. */
export async function showOrders(replicas: Replica[]): Promise<string[]> {
  console.log(`\n${replicas.length * ORDERS_PER_REPLICA} orders arrive at once for ${IN_STOCK} tickets\n`);
  console.log(`  without the lock  sold ${await sell(replicas, 'unlocked-orders')} of ${IN_STOCK}`);
  const sold = await sell(replicas, 'orders');
  console.log(`  with the lock     sold ${sold} of ${IN_STOCK}`);
  return sold === IN_STOCK ? [] : [`the locked route sold ${sold} of ${IN_STOCK}`];
}

async function sell(replicas: Replica[], route: string): Promise<number> {
  // A new item: an earlier run's row may carry a token from another ZooKeeper, and so refuse ours.
  const item = `/stock/ticket-${randomUUID()}`;
  await replicas[0]!.json('PUT', item, { quantity: IN_STOCK });
  const sales = await Promise.all(
    replicas.flatMap((replica) => Array.from({ length: ORDERS_PER_REPLICA }, () => order(replica, `${item}/${route}`))),
  );
  return sales.filter(Boolean).length;
}

async function order(replica: Replica, path: string): Promise<boolean> {
  const response = await replica.request('POST', path);
  const body = await response.text();
  if (![SOLD, SOLD_OUT].includes(response.status)) throw new Error(`${replica.name} answered an order with ${body}`);
  return response.status === SOLD;
}
