import { AsyncLocalStorage } from 'node:async_hooks';
import { currentLock } from 'nestjs-zookeeper-lock';
import { expect, it, vi } from 'vitest';
import { aborted, failureOf } from '../support/fixtures';
import { hang, pass, startOnFakeClock } from '../support/in-memory';

it.each([Infinity, 1000])('refuses a generator, and frees its lock (holdTimeout %d)', async (holdTimeout) => {
  const { locks } = await startOnFakeClock({ holdTimeout });
  const body = vi.fn();
  function* rows() {
    yield body();
  }
  async function* pages() {
    yield body();
  }
  for (const work of [rows, pages, () => rows(), async () => pages()]) {
    await expect(locks.withLock('a', work as () => unknown)).rejects.toThrow(
      "before its handler's generator could run",
    );
  }
  expect(body).not.toHaveBeenCalled();
  expect(await locks.list()).toEqual([]);
  expect([...(await locks.withLock('a', () => new Set([1]).values()))]).toEqual([1]);
});

it.each([Infinity, 1000])('runs a lazy thenable inside its lock (holdTimeout %d)', async (holdTimeout) => {
  const { locks } = await startOnFakeClock({ holdTimeout });
  // oxlint-disable-next-line unicorn/no-thenable -- as the queries of Knex, Mongoose and Prisma are
  const query = { then: (resolve: (value: unknown) => void) => resolve(currentLock().assertHeld().then(currentLock)) };
  expect(await locks.withLock('a', () => query)).toMatchObject({ name: 'a' });
});

it.each([
  ['withLock', 'a loss'],
  ['acquire', 'a loss'],
  ['withLock', 'holdTimeout'],
  ['acquire', 'holdTimeout'],
])("tells %s of %s in its caller's context, after a hand-over", async (method, cause) => {
  const { locks, tester } = await startOnFakeClock({ holdTimeout: 1000 });
  const request = new AsyncLocalStorage<string>();
  const seen: unknown[] = [];
  locks.events$.subscribe(({ type }) => type === 'lost' && seen.push(['event', request.getStore()]));
  const listen = ({ signal }: { signal: AbortSignal }) => {
    signal.addEventListener('abort', () => seen.push(['listener', request.getStore()]));
    return aborted(signal);
  };
  void request.run('first', () => locks.withLock('a', () => {}));
  const second = request.run('second', () =>
    method === 'acquire' ? locks.acquire('a').then(listen) : failureOf(locks.withLock('a', listen)),
  );
  await pass(1);
  if (cause === 'a loss') request.run('third', () => tester.lose('a'));
  await pass(1000);
  await second;
  expect(seen).toEqual([
    ['listener', 'second'],
    ['event', 'second'],
  ]);
});

it('emits one event for each way in which a wait can fail', async () => {
  const { locks, tester, events } = await startOnFakeClock({ waitTimeout: 100 });
  void locks.withLock('a', hang);
  const leaving = new AbortController();
  const timeout = failureOf(locks.acquire('a'));
  void failureOf(locks.acquire(['a', 'b'], { signal: leaving.signal, waitTimeout: 1000 }));
  await pass(150);
  // The reason is a lock error, and the wait is still a cancelled one.
  leaving.abort(await timeout);
  await pass(0);
  await tester.disconnect();
  void failureOf(locks.acquire('c'));
  await pass(100);
  expect(events.filter((event) => 'waitTime' in event).slice(1)).toEqual([
    { type: 'timedOut', name: 'a', waitTime: 100 },
    { type: 'cancelled', name: 'a, b', waitTime: 150 },
    { type: 'unavailable', name: 'c', waitTime: 100, reason: expect.stringContaining('the test cut the connection') },
  ]);
});
