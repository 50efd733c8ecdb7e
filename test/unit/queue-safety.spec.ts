// A queue lets a waiter in on a watch event alone. Each case here is one in which that event must not be enough.
import { type Lock } from 'nestjs-zookeeper-lock';
import { expect, it, vi } from 'vitest';
import { FOLDER_DATA, sweeperPath } from '../../dist/lock/format/layout';
import { startSimulation } from '../support/simulation';

/** Replicas with one fair caller each. The first holds, and the others wait in order. */
async function startQueue(length: number) {
  const simulation = startSimulation();
  const callers = [];
  for (let index = 0; index < length; index++) {
    const caller = {
      ...(await simulation.replica()),
      abort: new AbortController(),
      lock: undefined as Lock | undefined,
    };
    const options = { fair: true, signal: caller.abort.signal };
    caller.locks.acquire('a', options).then((lock) => (caller.lock = lock), Object);
    await simulation.wait(50);
    callers.push(caller);
  }
  const holding = (all = callers) => all.flatMap(({ lock }, index) => (lock ? [index] : []));
  const entries = simulation.children('/locks/a').map((name) => `/locks/a/${name}`);
  return { ...simulation, callers, holding, entries };
}

it.each([[[4]], [[3, 4]], [[1, 2, 3, 4]]])('keeps a waiter out when its predecessors %j give up', async (quitters) => {
  const { callers, holding, wait } = await startQueue(6);
  for (const index of quitters) callers[index]!.abort.abort();
  await wait(200);
  expect(holding()).toEqual([0]);
  for (let index = 0; index < 5; index++) await Promise.all([callers[index]!.lock?.release(), wait(50)]);
  expect(holding()).toContain(5);
});

it("keeps a waiter out when its predecessor's node is written to, and still hears it go", async () => {
  const { callers, holding, wait, byHand, entries } = await startQueue(2);
  byHand(['set', entries[0]!, 'written', -1]);
  await wait(200);
  expect(holding()).toEqual([0]);
  await Promise.all([callers[0]!.lock!.release(), wait(20)]);
  expect(holding()).toEqual([0, 1]);
});

it.each([false, true])('sends a waiter whose entry was deleted by hand to the back (link cut: %s)', async (isCut) => {
  const { callers, holding, wait, byHand, entries } = await startQueue(3);
  if (isCut) callers[1]!.link.cut();
  byHand(['delete', entries[1]!]);
  if (isCut) callers[1]!.link.connect();
  byHand(['delete', entries[0]!]);
  await wait(200);
  expect(holding()).toEqual([0, 2]);
  await Promise.all([callers[2]!.lock!.release(), wait(50)]);
  expect(holding()).toEqual([0, 1, 2]);
});

it('does not hand over within a process to an entry that was deleted by hand', async () => {
  const { callers, wait, byHand, children, replica } = await startQueue(1);
  const { locks: other } = await replica();
  const order: string[] = [];
  void callers[0]!.locks.acquire('a', { fair: true }).then(() => order.push('deleted'));
  await wait(50);
  void other.acquire('a', { fair: true }).then(() => order.push('other'));
  await wait(50);
  byHand(['delete', `/locks/a/${children('/locks/a')[1]}`]);
  await wait(6);
  await Promise.all([callers[0]!.lock!.release(), wait(200)]);
  expect(order).toEqual(['other']);
});

it('takes a reconnect for no delete, and misses none that happened meanwhile', async () => {
  const { callers, holding, wait } = await startQueue(2);
  const { link } = callers[1]!;
  link.cut();
  link.connect();
  await wait(100);
  expect(holding()).toEqual([0]);
  link.cut();
  await Promise.all([callers[0]!.lock!.release(), wait(50)]);
  link.connect();
  await wait(50);
  expect(holding()).toEqual([0, 1]);
});

it('removes a folder only while it owns its sweeper node', async () => {
  const { callers, wait, byHand, children } = await startQueue(1);
  byHand(['create', sweeperPath('/locks/a'), '', 1]);
  await Promise.all([callers[0]!.lock!.release(), wait(10_000)]);
  expect(children('/locks')).toContain('a');
  byHand(['delete', sweeperPath('/locks/a')]);
  await wait(1000);
  expect(children('/locks')).toEqual([]);
});

it('does not repeat the delete of a folder whose path has become a plain lock', async () => {
  const { callers, wait, byHand, children } = await startQueue(1);
  const { link, lock } = callers[0]!;
  link.beforeApply = ([operation, path]) => {
    if (operation !== 'delete' || path !== '/locks/a') return;
    link.beforeApply = () => {};
    void Promise.resolve().then(() => {
      link.cut();
      expect(byHand(['create', '/locks/a', '', 1]).code).toBe(0);
      link.connect();
    });
  };
  await Promise.all([lock!.release(), wait(10_000)]);
  expect([children('/locks'), byHand(['get', '/locks/a', false]).stat?.ownerId]).toEqual([['a'], 'outsider']);
});

it("finds the folders that a crashed process left, and spares others' folders", async () => {
  const { replica, run, wait, byHand, children } = startSimulation();
  for (let index = 0; index < 700; index++) byHand(['create', `/locks/left${index}`, FOLDER_DATA, 0]);
  byHand(['create', '/locks/persistent', '', 0]);
  byHand(['create', '/locks/container', '', 4]);
  const { locks } = await replica();
  await run(locks.withLock('persistent', () => {}, { fair: true }));
  await wait(25_000);
  expect(children('/locks')).toEqual(['persistent', 'container']);
});

it("removes a folder that took a holder's place while a revocation was on its way to that holder", async () => {
  const { replica, run, wait, children } = startSimulation();
  const [holder, next, revoker] = [await replica(2), await replica(2), await replica(60)];
  const lock = await run(holder.locks.acquire('a'));
  const queued = next.locks.withLock('a', () => {}, { fair: true });
  await wait(200);
  revoker.link.beforeApply = ([operation, , watch]) => {
    if (operation === 'get' && watch) setTimeout(() => void lock.release(), 1);
  };
  await run(Promise.all([revoker.locks.revoke('a'), queued]));
  expect(revoker.link.requests.filter(([operation, path]) => operation === 'set' && path === '/locks/a')).not.toEqual(
    [],
  );
  await wait(5000);
  expect(children('/locks')).toEqual([]);
});

it('removes its folders and timers when it shuts down', async () => {
  const { callers, run, children } = await startQueue(1);
  await run(callers[0]!.lock!.release());
  await run(callers[0]!.locks.onApplicationShutdown());
  expect([children('/locks'), vi.getTimerCount()]).toEqual([[], 0]);
});

it('hears of its turn after a lease that lapsed and came back without a reconnect', async () => {
  const { callers, holding, wait } = await startQueue(7);
  const { listener } = callers[6]!.link;
  listener.onLapse('slow');
  for (const index of [1, 2, 3, 4, 5]) callers[index]!.abort.abort();
  await wait(100);
  listener.onLease(Infinity);
  await Promise.all([callers[0]!.lock!.release(), wait(100)]);
  expect(holding()).toEqual([0, 6]);
});

it('keeps the order within a process when one create of a batch is throttled', async () => {
  const { callers, run, wait } = await startQueue(1);
  const { locks, link, lock } = callers[0]!;
  let creates = 0;
  link.beforeApply = ([operation]) => (link.throttles = () => operation === 'create' && ++creates === 2);
  const order: number[] = [];
  const calls = [0, 1, 2, 3].map((index) => locks.withLock('a', () => order.push(index), { fair: true }));
  await wait(500);
  await run(Promise.all([lock!.release(), ...calls]));
  expect(order).toEqual([0, 1, 2, 3]);
});

it("does not repeat a throttled write after the release, when it would land on someone else's node", async () => {
  const { replica, run, wait } = startSimulation();
  const { locks, link } = await replica();
  const held = await run(locks.acquire(['a', 'b']));
  link.beforeApply = ([operation]) => (link.throttles = () => operation === 'set');
  void held.fencingToken();
  await run(held.release());
  await wait(2000);
  expect(link.requests.filter(([operation]) => operation === 'set')).toHaveLength(2);
});
