import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { Test } from '@nestjs/testing';
import { ZookeeperLockModule, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { expect, it, onTestFinished } from 'vitest';
import { expectNothingLeft, failureOf, proxyTo, startApp, useZookeeper } from '../support/fixtures';
import { Code, startOutsider } from '../support/outsider';
import { clientPidsOf } from '../support/replica';

const zookeeper = useZookeeper();
const auth = { username: 'app', password: 'secret' };

async function startCutOff(options: object = {}) {
  const proxy = await proxyTo(zookeeper());
  proxy.refuse();
  return { proxy, ...(await startApp({ connect: proxy.connect, lazyConnect: true, ...options })) };
}

it('lets a script that takes no lock exit without closing its application', async () => {
  const script = `
    const { NestFactory } = require('@nestjs/core');
    const { ZookeeperLockModule } = require('nestjs-zookeeper-lock');
    const imports = [ZookeeperLockModule.forRoot({ connect: process.argv[1], lazyConnect: 'true' })];
    NestFactory.createApplicationContext({ module: class App {}, imports }, { logger: false })
      .then(() => console.log('migrated'));`;
  const { stdout } = await promisify(execFile)(process.execPath, ['-e', script, zookeeper().connect], {
    timeout: 30_000,
  });
  expect(stdout).toBe('migrated\n');
});

it('still fails the boot on a bad option', async () => {
  await expect(startApp({ lazyConnect: true, rootPath: '"/locks"' })).rejects.toThrow('rootPath');
});

it('grants the very first call, even one that does not wait, past a dead host', async () => {
  const dead = await proxyTo(zookeeper());
  dead.refuse();
  const { locks } = await startApp({ connect: [dead.connect, zookeeper().connect], lazyConnect: true });
  const [lock, { holders }] = await Promise.all([locks.tryAcquire('first'), locks.inspect('other')]);
  await lock!.assertHeld();
  expect(holders).toEqual([]);
});

it('lets each call wait within its own timeout and signal, and outlasts connectTimeout', async () => {
  const { proxy, locks, logs } = await startCutOff({ connectTimeout: 100 });
  const order: number[] = [];
  const patient = [1, 2, 3].map((id) => locks.withLock('a', () => order.push(id), { waitTimeout: Infinity }));
  const leaving = new AbortController();
  const cancelled = failureOf(locks.acquire('a', { signal: leaving.signal, waitTimeout: Infinity }));
  leaving.abort('left');
  expect(await cancelled).toBe('left');

  const error = await failureOf(locks.acquire('a', { waitTimeout: 200 }));
  expect(error).toMatchObject({ code: 'LOCK_UNAVAILABLE', detail: expect.stringContaining(proxy.connect) });
  expect(error.message).not.toContain(proxy.connect);
  await expect(locks.tryAcquire('a')).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
  expect(logs.join()).toContain(proxy.connect);

  proxy.heal();
  await Promise.all(patient);
  expect(order).toEqual([1, 2, 3]);
});

it('counts the wait for the connection against the wait for the lock', async () => {
  const holder = await startApp({ connect: zookeeper().connect });
  await holder.locks.acquire('busy');
  const { locks } = await startApp({ connect: zookeeper().connect, lazyConnect: true });
  const { message } = await failureOf(locks.acquire('busy', { waitTimeout: 1000 }));
  expect(Number(/gave up after (\d+) ms/.exec(message)![1])).toBeLessThan(1000);
});

it('rejects those who wait for the connection at shutdown, and leaves no process', async () => {
  const { app, locks } = await startCutOff({ shutdownTimeout: Infinity });
  const waiting = failureOf(locks.acquire('a', { waitTimeout: Infinity }));
  await expect.poll(() => clientPidsOf(process.pid)).toHaveLength(1);
  await app.close();
  expect((await waiting).message).toContain('shutting down');
  await expect(locks.acquire('a')).rejects.toThrow('shutting down');
  expect(clientPidsOf(process.pid)).toEqual([]);
  await expectNothingLeft(zookeeper());
});

it('restricts the root before the first lock, and tells a caller with wrong credentials at once', async () => {
  const options = { connect: zookeeper().connect, rootPath: '/guarded', lazyConnect: true, waitTimeout: Infinity };
  const owner = await startApp({ ...options, auth });
  const outsider = await startOutsider(zookeeper().connect);
  expect(await owner.locks.withLock('a', async () => (await outsider.get('/guarded')).code)).toBe(Code.NoAuth);

  const { locks, logs } = await startApp({ ...options, auth: { ...auth, password: 'wrong' } });
  expect((await failureOf(locks.acquire('a'))).detail).toContain('"auth"');
  expect(logs.join()).toContain('error ZooKeeper cannot be used');
});

it('changes neither a root nor an ACL when started for reading', async () => {
  const outsider = await startOutsider(zookeeper().connect);
  await startApp({ connect: zookeeper().connect, rootPath: '/open' });
  for (const rootPath of ['/missing', '/open']) {
    const imports = [ZookeeperLockModule.forRoot({ connect: zookeeper().connect, rootPath, auth })];
    const module = await Test.createTestingModule({ imports }).compile();
    onTestFinished(() => module.close());
    const locks = module.get(ZookeeperLockService);
    await (locks as any).runtime.startForReading();
    expect(await locks.list()).toEqual([]);
  }
  expect([(await outsider.get('/missing')).code, (await outsider.get('/open')).code]).toEqual([Code.NoNode, Code.Ok]);
});
