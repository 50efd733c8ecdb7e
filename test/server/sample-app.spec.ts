import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { Pool } from 'pg';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { StockStore } from '../../sample-app/src/stock/stock.store';
import { startDatabase } from '../../scripts/demo/database';
import { startReplicas } from '../../scripts/demo/replicas';
import { startZookeeper } from '../../scripts/zookeeper/launcher';

let database;
let zookeeper;
let replicas;
let stopReplicas;

function connect() {
  const pool = new Pool({ connectionString: database.url });
  onTestFinished(() => pool.end());
  return pool;
}

// The replicas make the table, beside one that belongs to somebody else.
beforeAll(async () => {
  [database, zookeeper] = await Promise.all([startDatabase(), startZookeeper()]);
  const pool = new Pool({ connectionString: database.url });
  await pool.query("CREATE TABLE stock AS SELECT 'ticket' AS item, 7 AS quantity");
  await pool.end();
  const settings = { ZOOKEEPER_CONNECT: zookeeper.connect, DATABASE_URL: database.url };
  ({ replicas, stop: stopReplicas } = await startReplicas(2, settings));
}, 120_000);

afterAll(async () => {
  await stopReplicas?.();
  await Promise.all([database?.stop(), zookeeper?.stop()]);
});

describe('the sample app', () => {
  it('lists a lock that another replica holds', async () => {
    const [holder, observer] = replicas;
    const work = holder.json('POST', '/work');

    await expect
      .poll(() => observer.json('GET', '/locks'))
      .toContainEqual(
        expect.objectContaining({ name: 'lock1', holders: [expect.objectContaining({ pid: holder.process.pid })] }),
      );
    await work;
  });

  it('keeps its stock in a table of its own, and leaves other tables alone', async () => {
    await replicas[0].json('PUT', '/stock/ticket', { quantity: 2 });
    await replicas[1].json('POST', '/stock/ticket/orders');

    const pool = connect();
    expect((await pool.query('SELECT * FROM stock')).rows).toEqual([{ item: 'ticket', quantity: 7 }]);
    expect((await pool.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")).rows).toEqual([
      { tablename: 'stock' },
      { tablename: 'zookeeper_lock_sample_stock' },
    ]);
    expect(await replicas[0].json('GET', '/stock/ticket')).toEqual({ item: 'ticket', quantity: 1 });
  });

  it('keeps the items apart when both replicas sell many at once', async () => {
    const items = Array.from({ length: 20 }, (_, index) => ({ item: `it's #${index}; --`, quantity: 10 * index }));
    const path = (item) => `/stock/${encodeURIComponent(item)}`;

    await Promise.all(
      items.map(async ({ item, quantity }) => {
        await replicas[0].json('PUT', path(item), { quantity: quantity + 4 });
        await Promise.all([...replicas, ...replicas].map((replica) => replica.json('POST', `${path(item)}/orders`)));
      }),
    );

    expect(await Promise.all(items.map(({ item }) => replicas[1].json('GET', path(item))))).toEqual(items);
  });

  it.each([
    ['GET', '/stock/unknown', undefined, 404, /No such item/],
    ['POST', '/stock/unknown/orders', undefined, 409, /No such item/],
    ['PUT', '/stock/a%00b', { quantity: 1 }, 400, /NUL/],
    ['PUT', '/stock/poster', { quantity: -1 }, 400, /quantity must be/],
    ['PUT', '/stock/poster', { quantity: 2 ** 31 }, 400, /quantity must be/],
  ])('answers %s %s %j with %i', async (method, path, body, status, message) => {
    const response = await replicas[0].request(method, path, body);

    expect(response.status).toBe(status);
    expect(await response.text()).toMatch(message);
  });

  it('does not boot without DATABASE_URL', async () => {
    const env = { ...process.env, ZOOKEEPER_CONNECT: zookeeper.connect, DATABASE_URL: '', PORT: '0' };

    await expect(promisify(execFile)(process.execPath, ['build/sample-app/main.js'], { env })).rejects.toThrow(
      /Set DATABASE_URL/,
    );
  });

  it('is unhealthy while ZooKeeper is down', async () => {
    const [server] = zookeeper.servers;
    const status = async () => (await replicas[0].request('GET', '/health')).status;

    await server.kill();
    await expect.poll(status).toBe(503);
    await server.start();
    await expect.poll(status).toBe(200);
  });
});

describe("the sample app's stock store", () => {
  const twoStores = () => [new StockStore(connect()), new StockStore(connect())];

  it('refuses a paused holder as soon as its successor has read', async () => {
    const [paused, successor] = twoStores();
    await paused.set('lamp', 5, 1n);

    expect(await successor.read('lamp', 2n)).toBe(5);
    expect(await paused.write('lamp', 4, 1n)).toBeUndefined();
    expect(await paused.set('lamp', 4, 1n)).toBeUndefined();
    expect(await paused.read('lamp', 1n)).toBeUndefined();
    expect(await paused.set('chair', 9, 1n)).toBe(9);
    expect(await successor.readUnfenced('lamp')).toBe(5);
  });

  it('tells apart tokens that are equal as JavaScript numbers', async () => {
    const [paused, successor] = twoStores();
    await successor.set('desk', 5, 2n ** 62n + 1n);

    expect(await paused.read('desk', 2n ** 62n)).toBeUndefined();
  });

  it('loses no accepted update when holders race', async () => {
    const stores = twoStores();
    await stores[0].set('counter', 0, 0n);
    let lastToken = 0n;
    let accepted = 0;
    let refused = 0;

    await Promise.all(
      [...stores, ...stores].map(async (store) => {
        for (let round = 0; round < 50; round++) {
          const token = ++lastToken;
          const count = await store.read('counter', token);
          if (count !== undefined && (await store.write('counter', count + 1, token))) accepted++;
          else refused++;
        }
      }),
    );

    expect(refused).toBeGreaterThan(0);
    expect(accepted).toBeGreaterThan(0);
    expect(await stores[0].readUnfenced('counter')).toBe(accepted);
  });
});
