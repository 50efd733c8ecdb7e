import { expect, it } from 'vitest';
import { proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { Code, NodeKind, startOutsider } from '../support/outsider';

const zookeeper = useZookeeper({ stock: true });
let rootCount = 0;

async function start() {
  const options = { connect: zookeeper().connect, rootPath: `/queues${rootCount++}` };
  const [{ locks, logs }, outsider] = await Promise.all([startApp(options), startOutsider(options.connect)]);
  return { locks, logs, outsider, options, root: options.rootPath };
}

it('wakes only the next process when a fair holder releases', async () => {
  const { locks, options } = await start();
  const proxy = await proxyTo(zookeeper());
  const [next, last] = [await startApp(options), await startApp({ ...options, connect: proxy.connect })];
  const held = await locks.acquire('a', { fair: true });
  const second = next.locks.acquire('a', { fair: true });
  await expect.poll(async () => (await locks.inspect('a')).waiters).toHaveLength(1);
  const third = last.locks.acquire('a', { fair: true });
  await expect.poll(async () => (await locks.inspect('a')).waiters).toHaveLength(2);
  await expect.poll(() => proxy.requests.getChildren).toBe(1);
  await held.release();
  await (await second).assertHeld();
  await last.locks.inspect('other');
  expect(proxy.requests.getChildren).toBe(1);
  await (await second).release();
  await third;
});

it('does not let a stream of readers starve a writer', async () => {
  const { locks, options } = await start();
  const { locks: readers } = await startApp(options);
  let [reads, isWritten] = [0, false];
  const reader = async () => {
    while (!isWritten) await readers.withLock('a', (lock) => lock.assertHeld().then(() => reads++), { shared: true });
  };
  const reading = times(10, reader);
  await expect.poll(() => reads).toBeGreaterThan(20);
  isWritten = await locks.withLock('a', () => true);
  await Promise.all(reading);
});

it('serves more fair callers than it keeps entries for, in order', async () => {
  const { locks } = await start();
  const held = await locks.acquire('a', { fair: true });
  const order: number[] = [];
  const callers = times(1100, (index) =>
    locks.withLock('a', () => order.push(index), { fair: true, waitTimeout: Infinity }),
  );
  await expect.poll(async () => (await locks.inspect('a')).waiters.length).toBe(1000);
  expect(await locks.tryAcquire('a', { fair: true })).toBeNull();
  await held.release();
  await Promise.all(callers);
  expect(order).toEqual(times(1100, Number));
});

it('does not let a waiter in on an entry that was deleted by hand', async () => {
  const { locks, outsider, options } = await start();
  const { locks: others } = await startApp(options);
  const held = await others.acquire('a', { fair: true });
  const waiting = locks.acquire('a', { fair: true });
  await expect.poll(async () => (await locks.inspect('a')).waiters).toHaveLength(1);
  const [{ node } = { node: '' }] = (await locks.inspect('a')).waiters;
  await outsider.delete(node);
  await held.release();
  await (await waiting).assertHeld();
  expect(await others.tryAcquire('a')).toBeNull();
});

it.each(['read-0000000000', 'notes', 'x-lock--2147483648'])(
  'treats the unknown entry %s as a holder',
  async (entry) => {
    const { locks, outsider, root } = await start();
    await outsider.create(`${root}/a`, NodeKind.Persistent);
    await outsider.create(`${root}/a/${entry}`);
    for (const kind of [{}, { shared: true }, { permits: 9 }]) expect(await locks.tryAcquire('a', kind)).toBeNull();
    const waiting = locks.acquire('a', { shared: true });
    await outsider.delete(`${root}/a/${entry}`);
    await (await waiting).release();
    expect((await outsider.get(`${root}/a`)).code).toBe(Code.Ok);
  },
);
