import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { StockStore } from '../../sample-app/src/stock/stock.store';
import { withReplicas } from '../../scripts/demo/replicas';
import { startZookeeper } from '../../scripts/zookeeper/launcher';

describe('the sample app', () => {
  async function withTwoReplicas(work) {
    const zookeeper = await startZookeeper();
    onTestFinished(() => zookeeper.stop());
    await withReplicas(2, zookeeper.connect, (replicas) => work(replicas, zookeeper));
  }

  it('lists a lock that another replica holds', () =>
    withTwoReplicas(async ([holder, observer]) => {
      const work = holder.json('POST', '/work');

      await expect
        .poll(() => observer.json('GET', '/locks'))
        .toContainEqual(
          expect.objectContaining({ name: 'lock1', holders: [expect.objectContaining({ pid: holder.process.pid })] }),
        );
      await work;
    }));

  it('is unhealthy while ZooKeeper is down', () =>
    withTwoReplicas(async ([replica], { servers: [server] }) => {
      const status = async () => (await replica.request('GET', '/health')).status;

      await server.kill();
      await expect.poll(status).toBe(503);
      await server.start();
      await expect.poll(status).toBe(200);
    }));
});

describe("the sample app's stock store", () => {
  function twoStoresOnOneFile() {
    const folder = mkdtempSync(join(tmpdir(), 'stock-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    return [new StockStore(join(folder, 'stock')), new StockStore(join(folder, 'stock'))];
  }

  it('refuses a paused holder as soon as its successor has read', async () => {
    const [paused, successor] = twoStoresOnOneFile();
    await paused.write('ticket', 5, 1n);

    expect(await successor.read('ticket', 2n)).toBe(5);
    expect(await paused.write('ticket', 4, 1n)).toBe(false);
    expect(await paused.write('poster', 9, 1n)).toBe(true);
    expect(await successor.read('ticket')).toBe(5);
  });

  it('loses no accepted update when holders race', async () => {
    const stores = twoStoresOnOneFile();
    let lastToken = 0n;
    let accepted = 0;
    let refused = 0;

    await Promise.all(
      [...stores, ...stores].map(async (store) => {
        for (let round = 0; round < 50; round++) {
          const token = ++lastToken;
          if (await store.write('ticket', (await store.read('ticket', token)) + 1, token)) accepted++;
          else refused++;
        }
      }),
    );

    expect(refused).toBeGreaterThan(0);
    expect(accepted).toBeGreaterThan(0);
    expect(await stores[0].read('ticket')).toBe(accepted);
  });
});
