import type { Lock, LockOptions, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { describe, expect, it } from 'vitest';
import { times } from '../support/promises';
import { sleep, startSimulation } from '../support/simulation';

const ROUND_TRIP = 10;
const FAIR = { fair: true };

function roundTripsTo(locks: ZookeeperLockService, name: string | string[], options?: LockOptions) {
  const askedAt = Date.now();
  return locks.withLock(name, (lock) => lock.fencingToken().then(() => (Date.now() - askedAt) / ROUND_TRIP), options);
}

describe('from asking to entering with the token', () => {
  it.each([
    ['a plain lock', ['a'], {}],
    ['two names', ['a', 'b'], {}],
    ['twenty names', times(20, String), {}],
    ['a fair lock', ['a'], FAIR],
    ['twenty fair names', times(20, String), FAIR],
    ['a read lock', ['a'], { shared: true }],
  ])('%s takes one round trip, for a caller that asked last time', async (_, names, kind) => {
    const { replica, run } = startSimulation();
    const { locks } = await replica();
    expect(await run(roundTripsTo(locks, 'first'))).toBe(2);
    expect(await run(roundTripsTo(locks, names, kind))).toBe(1);
  });

  it('costs other callers nothing', async () => {
    const { replica, run } = startSimulation();
    const { locks, link } = await replica();
    await run(roundTripsTo(locks, 'a'));
    link.requests.length = 0;
    await run(locks.withLock('a', () => {}));
    expect(link.requests.map(([operation]) => operation)).toEqual(['create', 'delete']);
    expect(await run(roundTripsTo(locks, 'a'))).toBe(1);
  });
});

it('takes a lightly used name with two requests, and waits for it without a queue', async () => {
  const { replica, run, wait, children } = startSimulation();
  const { locks, link } = await replica();
  for (let count = 0; count < 50; count++) await run(locks.withLock('a', () => sleep(5)).then(() => sleep(30)));
  expect(link.requests).toHaveLength(100);

  const replicas = [await replica(), await replica(), await replica(), await replica()];
  const holds = Promise.all(replicas.map(({ locks }) => locks.withLock('b', () => sleep(1800))));
  for (let step = 0; step < 70; step++) {
    await wait(100);
    expect([children('/locks').filter((name) => name !== 'b'), children('/locks/b')]).toEqual([[], []]);
  }
  await run(holds);
});

describe('from a release to the next holder', () => {
  it.each<[string, LockOptions, LockOptions, number]>([
    ['fair callers', FAIR, FAIR, 1],
    ['writers and readers', FAIR, { shared: true }, 1],
    ['permit holders', { permits: 3 }, { permits: 3 }, 3],
  ])('is one round trip among %s', async (_, even, odd, holders) => {
    const { replica, run, wait } = startSimulation();
    const held: Promise<Lock>[] = [];
    for (let index = 0; index < 8; index++) {
      held.push((await replica()).locks.acquire('a', index % 2 ? odd : even));
      await wait(50);
    }
    for (let index = 0; index + holders < 8; index++) {
      const releasedAt = Date.now();
      void (await held[index]!).release();
      await run(held[index + holders]!);
      expect(Date.now() - releasedAt).toBe(ROUND_TRIP);
      await wait(15);
    }
  });

  it('is none between consecutive entries of one process, and none between plain callers in a queue', async () => {
    for (const kind of [FAIR, {}]) {
      const { replica, run, wait } = startSimulation();
      const [{ locks: other }, { locks }] = [await replica(), await replica()];
      const first = await run(other.acquire('a', FAIR));
      const entries = Promise.all(times(10, () => locks.withLock('a', () => Date.now(), kind)));
      await wait(100);
      void first.release();
      expect(new Set(await run(entries)).size).toBe(1);
    }
  });
});

it('lists a long queue once for all of its hand-overs', async () => {
  const { replica, run, wait } = startSimulation();
  const replicas = [await replica(), await replica(), await replica()];
  const first = await run(replicas[0]!.locks.acquire('a', FAIR));
  const order: number[] = [];
  const callers: Promise<unknown>[] = [];
  for (let index = 0; index < 300; index++) {
    callers.push(replicas[index % 3]!.locks.withLock('a', () => order.push(index), FAIR));
    await wait(12);
  }
  const start = Date.now();
  await run(Promise.all([first.release(), ...callers]));
  expect(order).toEqual(times(300, Number));
  expect(Date.now() - start).toBeLessThan(310 * ROUND_TRIP);
  const listings = replicas.flatMap(({ link }) => link.requests.filter(([operation]) => operation === 'children'));
  expect(listings.length).toBeLessThan(80);
});

describe('a distant caller', () => {
  it.each([
    [1, 0, {}],
    [1, 20, {}],
    [4, 20, {}],
    [64, 20, {}],
    [4, 20, FAIR],
    [4, 20, { shared: true }],
  ])('gets in within 0.5 s past %i near callers with %i ms holds (%j)', async (callers, hold, kind) => {
    const { replica, run, wait, byHand } = startSimulation();
    const [near, far] = [await replica(2), await replica(22)];
    let isOver = false;
    const loop = async () => {
      while (!isOver) await near.locks.withLock('a', () => hold && sleep(hold));
    };
    const loops = Promise.all(times(callers, loop));
    for (const pause of [100, 37, 2500]) {
      await wait(pause);
      const askedAt = Date.now();
      expect((await run(far.locks.withLock('a', () => Date.now(), kind))) - askedAt).toBeLessThanOrEqual(500);
    }
    // The name goes back to being raced for, although it is never idle.
    await wait(3000);
    expect(byHand(['get', '/locks/a', false]).stat?.owner).not.toBe('none');
    isOver = true;
    await run(loops);
  });

  it('gets in while its own process keeps trying the name without waiting', async () => {
    const { replica, run, wait } = startSimulation();
    const [near, far] = [await replica(2), await replica(22)];
    let isOver = false;
    const loop = async (step: () => Promise<unknown>) => {
      while (!isOver) await step();
    };
    const loops = times(4, () => loop(() => near.locks.withLock('a', () => sleep(20))));
    await wait(100);
    loops.push(loop(async () => (await far.locks.tryAcquire('a'))?.release() ?? sleep(1)));
    await run(far.locks.withLock('a', () => (isOver = true), { waitTimeout: 1000 }));
    await run(Promise.all(loops));
  });

  it('gets in past two near processes that take turns', async () => {
    const { replica, run, wait } = startSimulation();
    const [first, second, far] = [await replica(2), await replica(2), await replica(40)];
    let isOver = false;
    const loop = async (locks: ZookeeperLockService) => {
      while (!isOver) await locks.withLock('a', () => sleep(50)).then(() => sleep(30));
    };
    const loops = Promise.all([loop(first.locks), loop(second.locks)]);
    await wait(200);
    await run(far.locks.withLock('a', () => (isOver = true), { waitTimeout: 1000 }));
    await run(loops);
  });
});

it('stops retrying for a caller that has left', async () => {
  const { replica, run, wait } = startSimulation();
  const [{ locks: other }, { locks, link }] = [await replica(), await replica()];
  await run(other.acquire('a'));
  void locks.acquire('a', { waitTimeout: Infinity });
  await expect(run(locks.acquire('a', { retryInterval: 20, waitTimeout: 500 }))).rejects.toThrow('gave up');
  expect(link.requests.filter(([operation]) => operation === 'create').length).toBeGreaterThan(10);
  await wait(100);
  link.requests.length = 0;
  await wait(5000);
  expect(link.requests).toEqual([]);
});
