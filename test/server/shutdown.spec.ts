import { readFileSync } from 'node:fs';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Global, Module } from '@nestjs/common';
import { currentLock, DistributedLock, LockLostError } from 'nestjs-zookeeper-lock';
import { expect, it } from 'vitest';
import { aborted, expectNothingLeft, failureOf, gate, startApp, times, useZookeeper } from '../support/fixtures';
import { clientPidsOf, isRunning, scratchFile, startReplica } from '../support/replica';

const zookeeper = useZookeeper();

it('lets a running handler finish, and take further locks, then refuses', async () => {
  const { app, locks } = await startApp({ connect: zookeeper().connect, shutdownTimeout: 20_000 });
  const [started, shuttingDown] = [gate(), gate()];
  const running = locks.withLock('a', async (lock) => {
    started.open();
    await shuttingDown.opened;
    await lock.assertHeld();
    return locks.withLock('b', () => 'finished');
  });
  await started.opened;
  // The leader's signal marks the beginning of the shutdown.
  locks.lead('leader', (lock) => {
    void app.close();
    return aborted(lock.signal).then(shuttingDown.open);
  });
  expect(await running).toBe('finished');
  await app.close();
  await expect(locks.acquire('a')).rejects.toThrow('the application is shutting down');
  await expectNothingLeft(zookeeper());
});

it('aborts holders and rejects waiters after shutdownTimeout, so that the HTTP server can close', async () => {
  @Controller()
  class Stubborn {
    @Get()
    @DistributedLock('stubborn', { waitTimeout: Infinity })
    async wait() {
      await aborted(currentLock().signal);
    }
  }
  const { app, locks } = await startApp(
    { connect: zookeeper().connect, shutdownTimeout: 300 },
    { controllers: [Stubborn] },
  );
  await app.listen(0, '127.0.0.1');
  const request = fetch(await app.getUrl(), { headers: { connection: 'close' } });
  await expect.poll(() => locks.list()).toHaveLength(1);
  const held = await locks.acquire('a');
  const waiting = failureOf(locks.acquire('a', { waitTimeout: Infinity }));
  await app.close();
  expect(held.signal.reason).toBeInstanceOf(LockLostError);
  expect((await waiting).code).toBe('LOCK_UNAVAILABLE');
  expect(await (await request).json()).toMatchObject({ code: 'LOCK_LOST' });
  await expectNothingLeft(zookeeper());
});

it.each(['the root', 'an imported', 'a global'])(
  'has no handler running when %s module closes its pool',
  async (place) => {
    const history: string[] = [];
    class Pool {
      onApplicationShutdown() {
        history.push('pool closed');
      }
    }
    @Module({ providers: [Pool] })
    class Database {}
    if (place === 'a global') Global()(Database);
    const { app, locks } = await startApp(
      { connect: zookeeper().connect, shutdownTimeout: 20_000 },
      place === 'the root' ? { providers: [Pool] } : { imports: [Database] },
    );
    const held = await locks.acquire('a');
    const closing = app.close();
    // Shutdown then waits for those who held a lock at its start, and the next holder is not among them.
    await nextTurn();
    const handler = async () => {
      await held.release();
      await sleep(200);
      history.push('handler ended');
    };
    const granted = locks.withLock('b', handler);
    const refused = failureOf(locks.withLock('b', handler));
    await Promise.all([granted, closing]);
    expect(history).toEqual(['handler ended', 'pool closed']);
    expect((await refused).code).toBe('LOCK_UNAVAILABLE');
  },
);

it('serves requests that are waiting, or have yet to ask for their lock, while the HTTP server drains', async () => {
  const draining = gate();
  let arrived = 0;
  @Controller()
  class Orders {
    @Get()
    async receive() {
      arrived++;
      await draining.opened;
      return this.pay();
    }
    @DistributedLock('order')
    async pay() {
      await currentLock().assertHeld();
      return 'paid';
    }
  }
  const { app } = await startApp({ connect: zookeeper().connect, shutdownTimeout: 20_000 }, { controllers: [Orders] });
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  const replies = times(5, async () => (await fetch(url, { headers: { connection: 'close' } })).text());
  await expect.poll(() => arrived).toBe(5);
  const closing = app.close();
  await expect.poll(() => app.getHttpServer().listening).toBe(false);
  draining.open();
  expect(await Promise.all(replies)).toEqual(times(5, () => 'paid'));
  await closing;
});

it('ends under steady traffic without cutting a handler short', async () => {
  const { app, locks, events } = await startApp({ connect: zookeeper().connect, shutdownTimeout: Infinity });
  const caller = async () => {
    for (;;) await locks.withLock('busy', (lock) => lock.assertHeld());
  };
  const callers = [caller(), caller(), caller()].map(failureOf);
  await expect.poll(() => events.length).toBeGreaterThan(10);
  await app.close();
  for (const error of await Promise.all(callers)) expect(error.code).toBe('LOCK_UNAVAILABLE');
});

it.each(['SIGINT', 'SIGTERM'] as const)('drains under its lock when every process gets %s', async (signal) => {
  const replica = await startReplica({ connect: zookeeper().connect });
  const file = scratchFile();
  void replica.run(
    ({ locks, note, write, sleep }, { file, signal }) =>
      locks.withLock('a', async (lock) => {
        await new Promise((resolve) => (process.once(signal, resolve), note('holding')));
        await sleep(300);
        await lock.assertHeld();
        write(file, 'finished');
      }),
    { file, signal },
  );
  await expect.poll(() => replica.notes).toEqual(['holding']);
  const [client] = clientPidsOf(replica.pid);
  process.kill(client!, signal);
  process.kill(-replica.pid, signal);
  await replica.exited;
  expect([readFileSync(file, 'utf8'), isRunning(client!)]).toEqual(['finished', false]);
  await expectNothingLeft(zookeeper());
});
