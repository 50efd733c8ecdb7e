import { ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { CronJob } from 'cron';
import type { ZookeeperLockModuleOptions } from 'nestjs-zookeeper-lock';
import { expect, it, vi } from 'vitest';
import { aborted, failureOf, gate, proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { complaintsOf, EVERY_SECOND, eventsOf, YEARLY } from '../support/jobs';
import { startOutsider } from '../support/outsider';

const zookeeper = useZookeeper({ stock: true });
let rootCount = 0;
const freshOptions = () => ({ connect: zookeeper().connect, rootPath: `/tenants${rootCount++}` });

async function start(options: ZookeeperLockModuleOptions) {
  const replica = await startApp(options, { imports: [ScheduleModule.forRoot()] });
  const registry = replica.app.get(SchedulerRegistry);
  function add(name: string, job: CronJob<any, any>) {
    registry.addCronJob(name, job);
    job.start();
    return job;
  }
  return { ...replica, registry, add };
}

it('runs each tick once, with or without a context or the registry', async () => {
  const options = freshOptions();
  const replicas = await Promise.all(times(3, () => start(options)));
  const ticks: number[] = [];
  const [plain, withContext, unlisted] = replicas.map(({ locks }) =>
    locks.oncePerTick('report:7', (lock) => ticks.push(+lock.tick!)),
  );
  replicas[0]!.add('a', new CronJob(EVERY_SECOND, plain!));
  replicas[1]!.add('a', CronJob.from({ cronTime: EVERY_SECOND, onTick: withContext!, context: {}, runOnInit: true }));
  const job = new CronJob(EVERY_SECOND, unlisted!, null, true);
  await expect.poll(() => eventsOf('tickSkipped', ...replicas).length).toBeGreaterThan(5);
  await job.stop();
  expect(ticks).toEqual([...new Set(ticks)]);
  expect(ticks.map((tick) => tick % 1000)).toEqual(ticks.map(() => 0));
  expect(complaintsOf(...replicas)).toEqual([]);
  expect(await replicas[0]!.locks.jobs()).toMatchObject([{ job: 'report:7', name: 'report:7' }]);
});

it('refuses bad arguments at once, and logs what goes wrong later', async () => {
  const { locks, logs, add } = await start(freshOptions());
  const work = vi.fn().mockRejectedValue(new Error('no paper'));
  expect(() => locks.oncePerTick('a', work, { permits: 2 } as never)).toThrow('Unknown lock option "permits"');
  expect(() => locks.oncePerTick('a', undefined as never)).toThrow('needs a function');
  await locks.oncePerTick('a', work)();
  expect(logs.at(-1)).toMatch(/^error .*must itself be the onTick of a CronJob/);
  expect(work).not.toHaveBeenCalled();
  await add('a', new CronJob(YEARLY, locks.oncePerTick('a\nb', work))).fireOnTick();
  await expect.poll(() => logs).toContain('error Job "a\\nb": a run failed: Error: no paper');
});

it('is repeated by a replica that has only added it, and not by one that has deleted it', async () => {
  const options = freshOptions();
  const [first, deleter] = await Promise.all([start(options), start(options)]);
  const add = (replica: typeof first, work: (lock: any) => unknown) =>
    replica.add('a', new CronJob(YEARLY, replica.locks.oncePerTick('a', work, { rerunIfInterrupted: true })));
  add(deleter, () => {});
  await add(first, (lock) => aborted(lock.signal)).fireOnTick();
  await expect.poll(() => eventsOf('tickStarted', first)).toHaveLength(1);
  deleter.registry.deleteCronJob('a');
  await first.app.close();
  const next = await start(options);
  add(next, () => {});
  await expect.poll(() => eventsOf('tickSucceeded', next)).toMatchObject([{ attempt: 2 }]);
  expect(eventsOf('tickStarted', deleter)).toEqual([]);
});

it('deletes the records of jobs that are long gone, and no others', async () => {
  const options = freshOptions();
  const folder = `${options.rootPath}/.ticks`;
  const [before, outsider] = await Promise.all([start(options), startOutsider(options.connect)]);
  for (const name of ['gone', 'gone but locked', 'yearly']) {
    await before.add(name, new CronJob(YEARLY, before.locks.oncePerTick(name, Object))).fireOnTick();
  }
  await expect.poll(() => eventsOf('tickSucceeded', before)).toHaveLength(3);
  await before.app.close();
  for (const node of await outsider.children(folder)) {
    const record = JSON.parse((await outsider.get(`${folder}/${node}`)).data!);
    expect(record.keepUntil).toBeGreaterThan(+new Date(new Date().getFullYear() + 1, 0, 30));
    if (record.job !== 'yearly')
      await outsider.send(['set', `${folder}/${node}`, JSON.stringify({ ...record, keepUntil: 1 }), -1]);
  }
  await outsider.create(`${folder}/old#job`, 0, '{"v":1,"ran":[[1,1]]}');

  const after = await start(options);
  await using _held = await after.locks.acquire('gone but locked');
  await after.add('new', new CronJob(YEARLY, after.locks.oncePerTick('new', Object))).fireOnTick();
  await expect.poll(() => eventsOf('timedOut', after)).toHaveLength(1);
  await expect
    .poll(async () => (await after.locks.jobs()).map(({ name }) => name))
    .toEqual(['gone but locked', 'old', 'new', 'yearly']);
});

it('asks only once for a free lock that is slow to come', async () => {
  const proxy = await proxyTo(zookeeper());
  const replica = await start({ ...freshOptions(), connect: proxy.connect });
  proxy.latency = 300;
  await replica.add('a', new CronJob(YEARLY, replica.locks.oncePerTick('a', Object))).fireOnTick();
  await expect.poll(() => eventsOf('tickSucceeded', replica)).toHaveLength(1);
  expect(eventsOf('cancelled', replica)).toEqual([]);
});

it('does not take a run of the same tick elsewhere for a stuck one, at its very first firing', async () => {
  const options = freshOptions();
  const [first, second] = await Promise.all([start(options), start(options)]);
  const finish = gate();
  function fire({ locks, registry }: typeof first) {
    const onTick = locks.oncePerTick('a', () => finish.opened);
    // Not started, so that nothing has told the replica ZooKeeper's time before it fires.
    registry.addCronJob('a', new CronJob(YEARLY, onTick));
    void registry.getCronJob('a').fireOnTick();
  }
  fire(first);
  await expect.poll(() => eventsOf('tickStarted', first)).toHaveLength(1);
  fire(second);
  await expect.poll(() => eventsOf('tickSkipped', second)).toHaveLength(1);
  finish.open();
  expect(eventsOf('tickSkipped', second)).toMatchObject([{ cause: 'alreadyRun' }]);
  expect(complaintsOf(first, second)).toEqual([]);
});

it('lists its jobs through a server that throttles, and says so when one does not answer', async () => {
  const proxy = await proxyTo(zookeeper());
  const replica = await start({ ...freshOptions(), connect: proxy.connect });
  const { locks } = replica;
  await replica.add('a', new CronJob(YEARLY, locks.oncePerTick('a', Object))).fireOnTick();
  await expect.poll(() => eventsOf('tickSucceeded', replica)).toHaveLength(1);
  let requests = 0;
  proxy.throttles = () => requests++ % 2 === 0;
  expect(await locks.jobs()).toMatchObject([{ job: 'a' }]);
  proxy.blackHole();
  const errors = await Promise.all([locks.jobs(), locks.list(), locks.inspect('a'), locks.revoke('a')].map(failureOf));
  expect(errors.map(({ message }) => message)).toEqual(
    times(4, () => 'Locking is unavailable: ZooKeeper is not answering'),
  );
  proxy.heal();
});

it('runs 5,000 jobs that are due in one second once each, with few requests in the way of others', async () => {
  const options = freshOptions();
  const proxy = await proxyTo(zookeeper());
  proxy.latency = 10;
  const replicas = await Promise.all([start({ ...options, connect: proxy.connect }), start(options)]);
  const runs = new Map<number, number>();
  const jobs = replicas.flatMap(({ locks, registry }) =>
    times(5000, (tenant) => {
      const onTick = locks.oncePerTick(`tenant:${tenant}`, () => runs.set(tenant, (runs.get(tenant) ?? 0) + 1));
      const job = new CronJob(YEARLY, onTick, null, false, 'UTC');
      registry.addCronJob(String(tenant), job);
      return job;
    }),
  );
  const { session } = (replicas[0].locks as any).runtime.locker.connection;
  const send = session.send.bind(session);
  const inFlight = { now: 0, most: 0 };
  session.send = (...args: unknown[]) => {
    inFlight.most = Math.max(inFlight.most, ++inFlight.now);
    return send(...args).finally(() => inFlight.now--);
  };

  for (const job of jobs) void job.fireOnTick();
  const settled = () => eventsOf('tickSucceeded', ...replicas).length + eventsOf('tickSkipped', ...replicas).length;
  await expect.poll(settled, { timeout: 150_000, interval: 500 }).toBe(10_000);
  expect([runs.size, new Set(runs.values())]).toEqual([5000, new Set([1])]);
  expect(inFlight.most).toBeLessThan(1000);
  expect(complaintsOf(...replicas)).toEqual([]);
  expect(await replicas[0].locks.jobs()).toHaveLength(5000);
}, 200_000);
