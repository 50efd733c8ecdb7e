import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { Injectable } from '@nestjs/common';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { DistributedLock } from 'nestjs-zookeeper-lock';
import { expect, it } from 'vitest';
import { failureOf, gate, proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { NodeKind, startOutsider } from '../support/outsider';
import { startReplica } from '../support/replica';

const zookeeper = useZookeeper({ stock: true });

/** Nest has one logger for the process, so the application that starts last gets the lines of all. */
async function start(options = {}) {
  const started = await startApp({ connect: zookeeper().connect, waitTimeout: 200, ...options });
  return { ...started, warnings: () => started.logs.filter((line) => line.startsWith('warn')) };
}

it.each([
  [{}, {}, 'since'],
  [{}, { fair: true }, 'since'],
  [{ fair: true }, {}, 'queued at'],
  [{ shared: true }, { fair: true }, 'queued at'],
  [{ permits: 1 }, { permits: 1 }, 'queued at'],
])('names the process that holds with %j to a waiter with %j', async (holding, waiting, since) => {
  const name = JSON.stringify([holding, waiting]);
  const [holder, { locks, warnings }] = await Promise.all([startReplica({ connect: zookeeper().connect }), start()]);
  await holder.run(({ locks }, [name, kind]: any) => locks.acquire(name, kind).then(() => {}), [name, holding]);
  const [{ host, since: time }] = (await locks.inspect(name)).holders as [any];
  await failureOf(locks.acquire(name, waiting));
  const ending = `. It is held by "${host}" pid ${holder.pid} ${since} ${time.toISOString()}`;
  await expect.poll(warnings).toEqual([expect.stringContaining(ending)]);
});

it('reads a few nodes for a thousand timeouts behind a long queue', async () => {
  const [holder, { locks, warnings }] = [await start(), await start()];
  await Promise.all(times(300, () => holder.locks.acquire('read', { shared: true, waitTimeout: '1m' })));
  const { session } = (locks as any).runtime.locker.connection;
  const send = session.send.bind(session);
  let entryReads = 0;
  session.send = (request: any[]) => {
    if (request[0] === 'get' && request[1].includes('-shared-') && !request[2]) entryReads++;
    return send(request);
  };
  await Promise.all(times(1000, () => failureOf(locks.acquire('read'))));
  await expect.poll(warnings).toContainEqual(expect.stringMatching(/It is held by .* and 295 more$/));
  expect(entryReads).toBe(5 * warnings().filter((line) => line.includes('held by')).length);
  expect(warnings().length).toBeLessThan(4);
});

it('gives a few lines and a count for a thousand names that time out at once', async () => {
  const [holder, { app, locks, warnings }] = [await start(), await start()];
  const names = times(1000, (index) => `order:${index}`);
  await holder.locks.acquire(names, { waitTimeout: '1m' });
  const errors = await Promise.all(names.map((name) => failureOf(locks.acquire(name, { waitTimeout: 2000 }))));
  const lines = () => warnings().filter((line) => line.includes('timed out'));
  await expect.poll(() => lines().filter((line) => line.includes('It is held by')).length).toBeGreaterThanOrEqual(5);
  await app.close();
  expect(lines().length).toBeLessThanOrEqual(12);
  const counted = lines().reduce((sum, line) => sum + Number(/^warn (\d+) more/.exec(line)?.[1] ?? 1), 0);
  expect(counted).toBe(errors.filter(({ code }) => code === 'LOCK_TIMEOUT').length);
});

it("keeps a name and another client's nodes to one short line", async () => {
  const [{ locks, warnings }, outsider] = await Promise.all([start(), startOutsider(zookeeper().connect)]);
  const forged = '\n[Nest] ERROR \u001b[31m\u2028\u202e%s';
  await outsider.create('/locks/data', NodeKind.Ephemeral, JSON.stringify({ v: 1, host: forged.repeat(999), pid: 7 }));
  await outsider.create('/locks/foreign', NodeKind.Ephemeral, forged);
  await outsider.create('/locks/queue', NodeKind.Persistent);
  await outsider.create('/locks/queue/a\u2028b-lock-', NodeKind.EphemeralSequential);
  await locks.acquire(forged, { waitTimeout: '1m' });
  for (const name of ['data', 'foreign', 'queue', forged])
    await expect(locks.acquire(name), name).rejects.toThrow('taken');
  await expect.poll(warnings).toHaveLength(4);
  for (const line of warnings()) expect(line).toMatch(/^[ -~…]{1,800}$/);
  expect(warnings().join()).toContain('…" pid 7 since');
  expect(warnings().join()).toContain('another kind of client at "/locks/foreign" since');
  expect(warnings().join()).toContain('another kind of client at "/locks/queue/a\\u2028b-lock-0000000000" queued at');
});

it('shows each side of a deadlock though only one side times out', async () => {
  const proxy = await proxyTo(zookeeper());
  proxy.latency = 20;
  const [one, two] = [await start({ connect: proxy.connect }), await start({ connect: proxy.connect })];
  const [hasA, hasB] = [gate(), gate()];
  const outcomes = await Promise.allSettled([
    one.locks.withLock('A', async () => {
      hasA.open();
      await hasB.opened;
      await one.locks.withLock('B', () => {}, { waitTimeout: 3000 });
    }),
    two.locks.withLock('B', async () => {
      hasB.open();
      await hasA.opened;
      await two.locks.withLock('A', () => {}, { waitTimeout: 4500 });
    }),
  ]);
  expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'fulfilled']);
  expect(two.warnings()[0]).toMatch(/^warn Lock "B": .* It is held by .* pid \d+ .* The waiter holds "A"$/);
  expect(two.warnings()[1]).toMatch(/^warn Lock "A": .* It is held by .* pid \d+ .* The waiter holds "B"$/);
});

it("says nothing of a tick's brief wait for another replica's run, however short its waitTimeout", async () => {
  @Injectable()
  class Job {
    @Cron('*/2 * * * * *')
    @DistributedLock('job', { waitTimeout: 20 })
    async run() {
      await new Promise((resolve) => setTimeout(resolve, 400));
    }
  }
  const proxy = await proxyTo(zookeeper());
  const startOne = () =>
    startApp({ connect: proxy.connect }, { imports: [ScheduleModule.forRoot()], providers: [Job] });
  const replicas = [await startOne(), await startOne()];
  // So that both look at the record before either has claimed the tick.
  proxy.latency = 20;
  const types = () => replicas.flatMap(({ events }) => events.map(({ type }) => type));
  await expect.poll(() => types().filter((type) => type === 'tickSucceeded').length).toBeGreaterThan(1);
  expect(replicas[1]!.logs.filter((line) => line.includes('timed out'))).toEqual([]);
  expect(types()).toContain('timedOut');
});

it('lets another process in at holdTimeout, with a larger token', async () => {
  const [holder, { locks }] = await Promise.all([startReplica({ connect: zookeeper().connect }), start()]);
  const failure = holder.run(async ({ locks }) => {
    let token = 0n;
    const work = async (lock: any) => {
      token = await lock.fencingToken();
      process.send!({ note: 'holding' });
      await new Promise((resolve) => lock.signal.addEventListener('abort', resolve));
      throw new Error('a late error, which must not end the process');
    };
    return locks.withLock('hung', work, { holdTimeout: '2s' }).catch(({ code }) => ({ code, token }));
  });
  await expect.poll(() => holder.notes).toEqual(['holding']);
  const token = await locks.withLock('hung', (lock) => lock.fencingToken(), { waitTimeout: '30s' });
  expect((await failure).code).toBe('LOCK_LOST');
  expect(token).toBeGreaterThan((await failure).token);
  expect(await holder.run(({ locks }) => locks.withLock('hung', () => 'alive'))).toBe('alive');
});

it('lets a process exit that has closed with a limited hold unreleased', async () => {
  const script = `
    const { NestFactory } = require('@nestjs/core');
    const { ZookeeperLockModule, ZookeeperLockService } = require('nestjs-zookeeper-lock');
    const imports = [ZookeeperLockModule.forRoot({ connect: process.argv[1], holdTimeout: '1h', shutdownTimeout: 0 })];
    NestFactory.createApplicationContext({ module: class App {}, imports }, { logger: false }).then(async (app) => {
      const locks = app.get(ZookeeperLockService);
      await locks.withLock('hung', () => new Promise(() => {}), { holdTimeout: 200 }).catch((e) => console.log(e.code));
      await locks.acquire('forgotten');
      await app.close();
    });`;
  const { stdout } = await promisify(execFile)('node', ['-e', script, zookeeper().connect], { timeout: 20_000 });
  expect(stdout).toBe('LOCK_LOST\n');
});

it('reports the waits for a lazy connection, each with its whole time', async () => {
  const proxy = await proxyTo(zookeeper());
  proxy.refuse();
  const { locks, events } = await start({ connect: proxy.connect, lazyConnect: true });
  const patient = locks.acquire('patient', { waitTimeout: Infinity });
  await failureOf(locks.acquire('left', { signal: AbortSignal.abort() }));
  await failureOf(locks.acquire('hasty'));
  proxy.heal();
  await patient;
  const waits = events.filter((event) => 'waitTime' in event);
  expect(waits).toMatchObject([
    { type: 'cancelled', name: 'left' },
    { type: 'unavailable', name: 'hasty', reason: expect.stringContaining(proxy.connect) },
    { type: 'acquired', name: 'patient' },
  ]);
  expect(waits[2]!.waitTime).toBeGreaterThan(waits[1]!.waitTime);
});
