import { Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { hostname } from 'node:os';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { ZookeeperLockModule, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { expect, it, onTestFinished } from 'vitest';
import { expectNothingLeft, failureOf, proxyTo, startApp, startModule, times, useZookeeper } from '../support/fixtures';
import { Code, startOutsider } from '../support/outsider';
import { clientPidsOf, isRunning, startReplica } from '../support/replica';

const zookeeper = useZookeeper();
const IDLE = { sessionTimeout: 60_000 };

it('takes its options from other providers', async () => {
  @Module({ providers: [{ provide: 'hosts', useValue: zookeeper().connect }], exports: ['hosts'] })
  class Config {}
  const useFactory = async (connect: string) => ({ connect });
  const { locks } = await startModule({
    imports: [ZookeeperLockModule.forRootAsync({ imports: [Config], inject: ['hosts'], useFactory })],
  });
  expect(await locks.withLock('a', () => 1)).toBe(1);
});

it('has one service and one session when it is imported twice with the same options', async () => {
  const { connect } = zookeeper();
  const feature = (options: object) => ({ module: class Feature {}, imports: [ZookeeperLockModule.forRoot(options)] });
  const { app } = await startModule({
    imports: [feature({ connect, waitTimeout: '30s' }), feature({ connect: [connect], rootPath: 'locks/' })],
  });
  const services = app.get(ZookeeperLockService, { each: true });
  expect([services.length, new Set(services).size, clientPidsOf(process.pid).length]).toEqual([2, 1, 1]);
});

it.each(['refuse', 'blackHole'] as const)('fails to boot, naming the hosts, when they %s', async (fault) => {
  const proxy = await proxyTo(zookeeper());
  proxy[fault]();
  const error = await failureOf(startApp({ connect: proxy.connect, connectTimeout: 500 }));
  expect(error.message).toContain(`ZooKeeper at ${proxy.connect}: no server answered within 500 ms`);
  expect(clientPidsOf(process.pid)).toEqual([]);
});

it('keeps the hosts from clients, and tries again, where it is loaded lazily and has no boot to fail', async () => {
  const proxy = await proxyTo(zookeeper());
  const module = await Test.createTestingModule({}).compile();
  const options = { connect: proxy.connect, connectTimeout: 3000 };
  const loaded = await module.get(LazyModuleLoader).load(() => ZookeeperLockModule.forRoot(options));
  const locks = loaded.get(ZookeeperLockService);
  onTestFinished(() => locks.onApplicationShutdown());
  proxy.refuse();
  const error = await failureOf(locks.withLock('a', () => 1));
  expect(error.message).toBe('Locking is unavailable: ZooKeeper cannot be used');
  expect(error.detail).toContain(`ZooKeeper at ${proxy.connect}: no server answered`);
  expect(clientPidsOf(process.pid)).toEqual([]);

  // From then on it is as with lazyConnect: each call has its own limits, and all share one connection.
  await expect(locks.acquire('a', { signal: AbortSignal.abort('cancelled') })).rejects.toBe('cancelled');
  expect((await failureOf(locks.tryAcquire('a'))).message).toBe('Locking is unavailable: not connected to ZooKeeper');
  const children = clientPidsOf(process.pid);
  proxy.heal();
  expect(await locks.withLock('a', () => 1)).toBe(1);
  expect([children.length, clientPidsOf(process.pid)]).toEqual([1, children]);
});

it('connects by host name, past a dead host, under a chroot that it creates', async () => {
  const dead = await proxyTo(zookeeper());
  dead.refuse();
  const { port } = zookeeper().servers[0]!;
  const { locks } = await startApp({ connect: ` ${dead.connect}, LOCALHOST:${port}/shop, `, rootPath: '/mylock' });
  await locks.acquire('lock1');
  await locks.acquire('lock1', { rootPath: 'other/' });
  const outsider = await startOutsider(zookeeper().connect);
  const { data } = await outsider.get('/shop/mylock/lock1');
  expect(JSON.parse(data!)).toEqual({
    v: 1,
    host: hostname(),
    pid: process.pid,
    since: expect.stringMatching(/^2.*Z$/),
  });
  expect((await outsider.get('/shop/other/lock1')).code).toBe(Code.Ok);
});

it('connects over IPv6', async () => {
  const { locks } = await startApp({ connect: `[::ffff:127.0.0.1]:${zookeeper().servers[0]!.port}` });
  expect(await locks.withLock('a', () => 1)).toBe(1);
});

it("waits for another client's node", async () => {
  const { locks } = await startApp({ connect: zookeeper().connect });
  const outsider = await startOutsider(zookeeper().connect);
  await outsider.create('/locks/foreign', undefined, '\0not json');
  expect(await locks.tryAcquire('foreign')).toBeNull();
  expect((await locks.inspect('foreign')).holders).toEqual([
    { node: '/locks/foreign', mode: 'exclusive', since: expect.any(Date) },
  ]);
  await expect(locks.revoke('foreign')).rejects.toThrow('another kind of client');
  const waiting = locks.acquire('foreign');
  await outsider.delete('/locks/foreign');
  await (await waiting).assertHeld();
});

it('keeps its session through a large reply that arrives in pieces', async () => {
  const { port } = zookeeper().servers[0]!;
  const trickle = createServer((client) => {
    const server = connect(port, '127.0.0.1');
    const inPieces = async function* (chunks: AsyncIterable<Buffer>) {
      for await (const chunk of chunks) {
        for (let start = 0; start < chunk.length; start += 500) yield sleep(1, chunk.subarray(start, start + 500));
      }
    };
    pipeline(client.setNoDelay(), server, inPieces, client, () => {});
  });
  await once(trickle.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void trickle.close());
  const { locks, states } = await startApp({ connect: `127.0.0.1:${(trickle.address() as AddressInfo).port}` });
  await (await startOutsider(zookeeper().connect)).create('/locks/large', undefined, 'x'.repeat(50_000));
  expect(await locks.tryAcquire('large')).toBeNull();
  expect(states()).toEqual(['connected']);
});

it("costs two requests, by the server's count", async () => {
  const { locks } = await startApp({ connect: zookeeper().connect, ...IDLE });
  const costs: number[] = [];
  for (let round = 0; round < 21; round++) {
    const before = await zookeeper().stats();
    await locks.withLock('cheap', () => {});
    await expect.poll(async () => (await zookeeper().stats()).requests).toBeGreaterThan(before.requests + 1);
    costs.push((await zookeeper().stats()).requests - before.requests);
  }
  // The median: a round in which the machine pauses counts as a long hold, or meets a heartbeat.
  expect(costs.sort((a, b) => a - b)[10]).toBe(2);
});

it('sends nothing but heartbeats while 1,000 callers wait', async () => {
  const proxy = await proxyTo(zookeeper());
  const holder = await startOutsider(zookeeper().connect);
  const { locks } = await startApp({ connect: proxy.connect, sessionTimeout: 4000 });
  await holder.create('/locks/busy');
  const waiters = times(1000, () => locks.withLock('busy', () => {}));
  await expect.poll(async () => (await zookeeper().stats()).watches).toBe(1);
  const before = { ...proxy.requests };
  await expect.poll(() => proxy.requests.heartbeat).toBeGreaterThan(before.heartbeat + 2);
  expect({ ...proxy.requests, heartbeat: 0, ping: 0 }).toEqual({ ...before, heartbeat: 0, ping: 0 });
  expect(proxy.failedCreates).toBe(1);
  await holder.delete('/locks/busy');
  await Promise.all(waiters);
});

it('also retries the create on a timer when asked to', async () => {
  const proxy = await proxyTo(zookeeper());
  const { locks } = await startApp({ connect: proxy.connect });
  await (await startOutsider(zookeeper().connect)).create('/locks/busy');
  void locks.acquire('busy').catch(() => {});
  await expect.poll(() => proxy.failedCreates).toBe(1);
  void locks.acquire('busy', { retryInterval: 10 }).catch(() => {});
  await expect.poll(() => proxy.failedCreates).toBeGreaterThan(5);
});

it.each([{}, { fair: true }])('leaves no node when a waiter gives up at any moment (%j)', async (kind) => {
  const { locks } = await startApp({ connect: zookeeper().connect });
  const outcomes = new Set<string>();
  for (let turns = 0; !outcomes.has('granted') || turns < 300; turns++) {
    const controller = new AbortController();
    const attempt = locks.withLock(`name${turns}`, () => 'granted', { ...kind, signal: controller.signal });
    let left = turns ** 1.5;
    const countDown = (): unknown => (left-- > 0 ? setImmediate(countDown) : controller.abort('aborted'));
    countDown();
    outcomes.add(await attempt.catch(String));
    left = 0;
  }
  expect([...outcomes]).toEqual(['aborted', 'granted']);
  const rival = await startApp({ connect: zookeeper().connect });
  const contend = async (service: typeof locks) => {
    for (let round = 0; round < 100; round++) {
      await service.withLock('hot', (lock) => lock.assertHeld(), { ...kind, waitTimeout: round % 4 }).catch(String);
    }
  };
  await Promise.all([locks, rival.locks, locks, rival.locks].map(contend));
  await expectNothingLeft(zookeeper());
});

it('lets the process exit by itself after app.close()', async () => {
  const replica = await startReplica({ connect: zookeeper().connect });
  const [client] = clientPidsOf(replica.pid);
  void replica.run(async ({ locks, app }) => {
    await locks.withLock('a', (lock) => lock.fencingToken());
    locks.lead('b', (lock) => new Promise((resolve) => lock.signal.addEventListener('abort', resolve)));
    await locks.withLock('c', () => locks.tryAcquire('c', { fair: true }));
    await app.close();
    process.disconnect();
  });
  expect(await replica.exited).toEqual([0, null]);
  expect(isRunning(client!)).toBe(false);
  await expectNothingLeft(zookeeper());
});

it('never loads the addon in the application', async () => {
  const replica = await startReplica({ connect: zookeeper().connect });
  const loaded = await replica.run(() => (process.report.getReport() as { sharedObjects: string[] }).sharedObjects);
  expect(loaded.filter((path) => path.endsWith('.node'))).toEqual([]);
});

it('serves 100,000 waiters, and refuses quickly beyond 200,000', async () => {
  const { locks, events } = await startApp({ connect: zookeeper().connect, waitTimeout: Infinity });
  const held = await locks.acquire('crowd');
  const leaving = new AbortController();
  let served = 0;
  const staying = times(100_000, () => locks.withLock('crowd', () => served++));
  const others = times(100_000, () => locks.acquire('crowd', { signal: leaving.signal }).catch(String));
  await expect(locks.acquire('another')).rejects.toThrow('200000 calls are waiting already');
  leaving.abort('left');
  await held.release();
  await Promise.all([...staying, ...others]);
  expect([served, events.filter(({ type }) => type === 'acquired').length]).toEqual([100_000, 100_001]);
});
