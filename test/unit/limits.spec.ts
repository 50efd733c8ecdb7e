import type { LockOptions, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { expect, it } from 'vitest';
import { failureOf, times } from '../support/promises';
import { sleep, startSimulation } from '../support/simulation';

/** About 4,500 bytes once it is escaped, so that 200 of them fill a session. */
const long = (index: number) => `${'語'.repeat(500)}${index}`;
const five = (index: number) => times(5, (offset) => long(index * 5 + offset));

it.each<LockOptions>([{}, { fair: true }, { shared: true }])(
  'keeps a session under 1 MB, and lets handlers take nested locks at the limit (%j)',
  async (kind) => {
    const { replica, run } = startSimulation();
    const { locks, link } = await replica();
    const nest = (index: number, depth: number): Promise<unknown> =>
      locks.withLock(long(index * 10 + depth), () => (depth < 2 ? nest(index, depth + 1) : index), kind);
    expect(await run(Promise.all(times(230, (index) => nest(index, 0))))).toEqual(times(230, Number));
    expect(link.peakBytes).toBeGreaterThan(890_000);
    expect(link.peakBytes).toBeLessThan(1_000_000);
  },
);

it.each<[string, (locks: ZookeeperLockService, index: number) => Promise<unknown>]>([
  ['arrays', (locks, index) => locks.withLock(five(index), () => sleep(500))],
  ['fair arrays', (locks, index) => locks.withLock(five(index), () => sleep(500), { fair: true })],
  [
    'nested arrays',
    (locks, index) =>
      locks.withLock(five(index), () => sleep(500).then(() => locks.withLock(five(~index).slice(3), Object))),
  ],
])('lets %s that do not all fit take turns', async (_, call) => {
  const { replica, run } = startSimulation();
  const { locks, link } = await replica();
  expect(await run(Promise.all(times(100, (index) => call(locks, index))))).toHaveLength(100);
  expect(link.peakBytes).toBeGreaterThan(890_000);
});

it('lets arrays that share a busy name finish at the limit', async () => {
  const { replica, run } = startSimulation();
  const { locks, link } = await replica();
  const calls = times(230, (index) => locks.withLock([`a${long(index)}`, 'm', `z${long(index)}`], () => index));
  expect(await run(Promise.all(calls))).toHaveLength(230);
  expect(link.peakBytes).toBeLessThan(1_000_000);
});

it('names the limit to a caller who waited in vain, and serves the next once there is room', async () => {
  const { replica, run } = startSimulation();
  const { locks } = await replica();
  const held = await run(locks.acquire(times(199, long)));
  const start = Date.now();
  const error = await run(failureOf(locks.acquire(long(-1), { waitTimeout: 2000 })));
  expect([error.code, error.message]).toEqual(['LOCK_UNAVAILABLE', expect.stringContaining('limit of 900000 bytes')]);
  expect(Date.now() - start).toBeLessThan(3000);
  await run(Promise.all([locks.acquire(long(-1)), held.release()]));
});

it('refuses at once a call that can never fit, also beside the locks that enclose it', async () => {
  const { replica, run } = startSimulation();
  const { locks, link } = await replica();
  await expect(locks.acquire(times(1000, long))).rejects.toThrow('the limit for a process is 900000 bytes');
  expect(link.requests).toEqual([]);
  const inner = () => locks.acquire(times(150, (index) => long(index + 150)));
  await expect(run(locks.withLock(times(150, long), inner))).rejects.toThrow('the call needs');
});
