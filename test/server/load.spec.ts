// What one replica can do to ZooKeeper, and to itself, by asking for too much. All on default server settings.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type LockOptions, LockUnavailableError } from 'nestjs-zookeeper-lock';
import { expect, it } from 'vitest';
import { expectNothingLeft, failureOf, proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { NodeKind, startOutsider } from '../support/outsider';
import { now, startReplica } from '../support/replica';

const zookeeper = useZookeeper({ stock: true });
const LONG_TEST = 240_000;
const ephemerals = async () => (await zookeeper().stats()).ephemerals;

it.each([
  ['50,000 ordinary names', 50_000, 16_000, (index: number) => `order:${String(index).padStart(36, '0')}`, {}],
  ['1,000 long names', 1000, 390, (index: number) => '語'.repeat(250) + index, {}],
  ['2,000 readers of a long name', 2000, 380, () => '語'.repeat(250), { shared: true }],
])(
  'leaves the server able to restart when it is killed while asking for %s',
  async (_, count, fitting, nameOf, kind) => {
    const replica = await startReplica({ connect: zookeeper().connect });
    const held = await replica.run(
      async ({ locks, sleep }, { names, kind }) => {
        let held = 0;
        for (const [index, name] of names.entries()) {
          locks.acquire(name, { ...kind, waitTimeout: Infinity }).then(() => held++, Object);
          // Readers that come at the same moment would share a node.
          if (kind.shared) await (index < 400 ? locks.inspect('other') : sleep(0));
        }
        // It waits behind them all, so it ends once they hold or there is no room left.
        for (;;) {
          const error = await locks.withLock(`${names[0]}!`, Object, { waitTimeout: 0 }).catch((error) => error);
          if (held === names.length || /bytes/.test(error.message)) return held;
        }
      },
      { names: times(count, nameOf), kind: kind as LockOptions },
    );
    await expect.poll(ephemerals, { timeout: 60_000 }).toBeGreaterThanOrEqual(Math.max(held, fitting));
    await replica.kill();
    await expect.poll(ephemerals).toBe(0);
    await zookeeper().servers[0]!.kill();
    await zookeeper().servers[0]!.start();
    await zookeeper().serving();
    expect(held).toBeLessThan(count);
  },
  LONG_TEST,
);

it.each<LockOptions>([{}, { fair: true }])(
  'holds 10,000 locks with ordinary names (%j)',
  async (kind) => {
    const { locks } = await startApp({ connect: zookeeper().connect, waitTimeout: LONG_TEST });
    await Promise.all(times(10_000, () => locks.acquire(`order:${randomUUID()}`, kind)));
    expect(await ephemerals()).toBe(10_000);
  },
  LONG_TEST,
);

it(
  'serves a burst of 60,000 short calls, whose handlers take nested locks',
  async () => {
    const { locks, states } = await startApp({ connect: zookeeper().connect, waitTimeout: LONG_TEST });
    const nested = (index: number) => (index % 10 === 0 ? locks.withLock(`item:${index}`, () => 1) : 1);
    const results = await Promise.all(
      times(60_000, (index) => locks.withLock(`order:${randomUUID()}`, () => nested(index))),
    );
    expect([new Set(results), states()]).toEqual([new Set([1]), ['connected']]);
    await expectNothingLeft(zookeeper());
  },
  LONG_TEST,
);

it(
  'leaves no folder of 30,000 shared names from two applications',
  async () => {
    const options = { connect: zookeeper().connect, rootPath: '/folders' };
    const [outsider, ...apps] = [
      await startOutsider(options.connect),
      await startApp(options),
      await startApp(options),
    ];
    let next = 0;
    const caller = async (index: number) => {
      while (next < 30_000) await apps[index % 2]!.locks.withLock(`name${next++}`, () => {}, { shared: true });
    };
    await Promise.all(times(128, caller));
    await expect.poll(() => outsider.children('/folders'), { interval: 250 }).toEqual([]);
    await expectNothingLeft(zookeeper());
  },
  LONG_TEST,
);

it('removes the folders of a replica that crashed', async () => {
  const options = { connect: zookeeper().connect, rootPath: '/crashed' };
  const [{ locks }, outsider] = [await startApp(options), await startOutsider(options.connect)];
  const replica = await startReplica(options);
  await replica.run(async ({ locks }) => {
    await locks.acquire('held', { shared: true });
    for (let index = 0; index < 500; index++) void locks.acquire(`entering${index}`, { fair: true });
  });
  await replica.kill();
  await locks.withLock('other', () => {});
  await expect.poll(() => outsider.children('/crashed'), { timeout: 40_000, interval: 250 }).toEqual([]);
});

/** On this link, 512 open requests make about 1,000 locks a second, so that even a slow machine can overload it. */
async function startFarApp(options = {}) {
  const proxy = await proxyTo(zookeeper());
  const app = await startApp({ connect: proxy.connect, ...options });
  proxy.latency = 250;
  return { ...app, proxy };
}

it('sheds an overload, so that calls settle on time and service resumes', async () => {
  const { locks, states } = await startFarApp({ waitTimeout: 1000 });
  const calls: Promise<{ took: number; error?: unknown }>[] = [];
  for (const start = now(); calls.length < 15_000; await sleep(10)) {
    while (calls.length < (now() - start) * 3) {
      const askedAt = now();
      const call = locks.withLock(`overload${calls.length}`, () => ({ took: now() - askedAt }));
      calls.push(call.catch((error) => ({ took: now() - askedAt, error })));
    }
  }
  const outcomes = await Promise.all(calls);
  const refusals = outcomes.flatMap(({ error }) => error ?? []);
  expect(refusals.filter((error) => !(error instanceof LockUnavailableError))).toEqual([]);
  expect((refusals[0] as Error).message).toContain('512 open requests');
  expect(outcomes.length - refusals.length).toBeGreaterThan(512);
  // Unshed, the last call would take ten seconds. The margin is for a busy machine.
  expect(Math.max(...outcomes.map(({ took }) => took))).toBeLessThan(4000);
  expect([await locks.withLock('next', () => 1), states()]).toEqual([1, ['connected']]);
  await expectNothingLeft(zookeeper());
});

it('holds an array of free names to its waitTimeout', async () => {
  const { locks } = await startFarApp();
  const others = Promise.all(times(3000, (index) => locks.withLock(`other${index}`, () => {})));
  const error = await failureOf(locks.acquire(times(1000, String), { waitTimeout: 100 }));
  expect(error.message).toContain('512 open requests');
  await others;
  await expectNothingLeft(zookeeper());
});

it('takes a lock while it lists many', async () => {
  const outsider = await startOutsider(zookeeper().connect);
  await outsider.create('/many', NodeKind.Persistent);
  await Promise.all(times(4000, (index) => outsider.create(`/many/${index}`)));
  const { locks, proxy } = await startFarApp({ rootPath: '/many' });
  const listing = locks.list();
  await expect.poll(() => proxy.requests.getData).toBeGreaterThan(100);
  expect(await locks.withLock('mine', () => proxy.requests.getData)).toBeLessThan(3000);
  expect(await listing).toHaveLength(4000);
});

it.each<LockOptions>([{}, { fair: true }])(
  'leaves no node, and fails no call, when a link that throttles is cut during a burst (%j)',
  async (kind) => {
    const proxy = await proxyTo(zookeeper());
    const { locks, states } = await startApp({ connect: proxy.connect, waitTimeout: LONG_TEST });
    let requests = 0;
    proxy.throttles = () => {
      if (++requests % 500 === 0 && requests < 2000) setImmediate(() => proxy.cut());
      return requests % 7 === 0 && requests < 3000;
    };
    await Promise.all(times(1000, (index) => locks.withLock(`throttled${index}`, () => {}, kind)));
    await expectNothingLeft(zookeeper());
    expect(states()).not.toContain('expired');
  },
  LONG_TEST,
);
