import { hostname } from 'node:os';
import { Injectable } from '@nestjs/common';
import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { currentLock, DistributedLock, type DistributedLockOptions, type Lock } from 'nestjs-zookeeper-lock';
import { describe, expect, it, vi } from 'vitest';
import { aborted, gate, proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { complaintsOf, EVERY_SECOND, eventsOf, starts, YEARLY } from '../support/jobs';
import { Code, startOutsider } from '../support/outsider';
import { now, scratchFile, startReleasedReplica, startReplica, startReplicas } from '../support/replica';

const zookeeper = useZookeeper({ stock: true });
let rootCount = 0;
const freshOptions = () => ({ connect: zookeeper().connect, rootPath: `/outcomes${rootCount++}` });
const NEW_YEAR = new Date(new Date().getFullYear(), 0, 1);
const LAST_NEW_YEAR = new Date(new Date().getFullYear() - 1, 0, 1);

function cluster(schedule: string | number, lockOptions: DistributedLockOptions = {}, cronOptions = {}) {
  const options = freshOptions();
  const work = vi.fn(async (_lock: Lock): Promise<unknown> => undefined);
  const ticks = () => work.mock.calls.map(([lock]) => lock.tick!);

  async function start(more = {}, when = schedule) {
    @Injectable()
    class Jobs {
      @(typeof when === 'number' ? Interval('job', when) : Cron(when, { name: 'job', ...cronOptions }))
      @DistributedLock('invoices', lockOptions)
      async run() {
        await work(currentLock());
      }
    }
    const replica = await startApp({ ...options, ...more }, { imports: [ScheduleModule.forRoot()], providers: [Jobs] });
    await expect.poll(() => replica.locks.jobs()).toHaveLength(1);
    return { ...replica, fire: () => replica.app.get(SchedulerRegistry).getCronJob('job').fireOnTick() };
  }

  /** As a released replica would have left it. */
  async function pretendLastRun(time: number) {
    const outsider = await startOutsider(options.connect);
    for (const path of ['', '/.ticks']) await outsider.create(options.rootPath + path, 0);
    await outsider.create(`${options.rootPath}/.ticks/invoices#job`, 0, JSON.stringify({ v: 1, ran: [[time, time]] }));
  }

  return { options, work, ticks, start, pretendLastRun };
}

const lastRunOf = async ({ locks }: Awaited<ReturnType<typeof startApp>>) => (await locks.jobs())[0]?.lastRun;

describe('the record', () => {
  it('tells any replica of the run, as it goes and once it has succeeded', async () => {
    const { work, ticks, start, options } = cluster(YEARLY);
    const [runner, onlooker] = await Promise.all([start(), startApp(options)]);
    expect(await onlooker.locks.jobs()).toEqual([{ job: 'job', name: 'invoices' }]);
    const finish = gate();
    work.mockReturnValue(finish.opened);
    await runner.fire();
    const run = { tick: NEW_YEAR, attempt: 1, host: hostname(), pid: process.pid, startedAt: expect.any(Date) };
    await expect.poll(() => lastRunOf(onlooker)).toEqual({ ...run, outcome: 'running' });
    finish.open();
    const ended = { ...run, outcome: 'succeeded', endedAt: expect.any(Date) };
    await expect.poll(() => onlooker.locks.jobs()).toMatchObject([{ lastRun: ended, lastSuccess: ended }]);
    expect(ticks()).toEqual([NEW_YEAR]);
    await expect
      .poll(() => runner.events.filter(({ type }) => type.startsWith('tick')))
      .toMatchObject(['tickStarted', 'tickSucceeded'].map((type) => ({ type, job: 'job', tick: NEW_YEAR })));
    expect(complaintsOf(runner)).toEqual([]);
  });

  it('keeps the last success beside a failure, which is not repeated', async () => {
    const { work, ticks, start } = cluster(EVERY_SECOND, { rerunIfInterrupted: true, catchUp: true });
    const error = new Error('printer on fire');
    work.mockResolvedValueOnce(undefined).mockRejectedValue(error);
    const replica = await start();
    await expect.poll(() => eventsOf('tickFailed', replica).length).toBeGreaterThan(1);
    await expect
      .poll(() => replica.locks.jobs())
      .toMatchObject([{ lastRun: { outcome: 'failed' }, lastSuccess: { tick: ticks()[0] } }]);
    expect(eventsOf('tickFailed', replica)[0]).toMatchObject({ tick: ticks()[1], error });
    expect(new Set(ticks().map(Number)).size).toBe(ticks().length);
  });

  it('is listed without a write, and shows a dead run as interrupted', async () => {
    const logFile = scratchFile();
    const options = freshOptions();
    const replica = await startReplica({ ...options, job: { cron: EVERY_SECOND, lasts: 60_000, logFile } });
    await expect.poll(() => starts(logFile)).toHaveLength(1);
    await replica.kill();
    const proxy = await proxyTo(zookeeper());
    const onlooker = await startApp({ ...options, connect: proxy.connect });
    const { create, setData } = proxy.requests;
    await expect.poll(() => lastRunOf(onlooker)).toMatchObject({ outcome: 'interrupted', pid: replica.pid });
    expect(proxy.requests).toMatchObject({ create, setData });
  });
});

describe('an interrupted run', () => {
  it('is reported once in the cluster, and by default not repeated', async () => {
    const { work, start } = cluster(YEARLY);
    const replicas = await Promise.all(times(3, () => start()));
    work.mockImplementation((lock) => aborted(lock.signal));
    await replicas[0]!.fire();
    await expect.poll(() => work).toHaveBeenCalled();
    await replicas[0]!.app.close();
    await expect.poll(() => eventsOf('tickInterrupted', ...replicas)).not.toEqual([]);
    for (const replica of replicas.slice(1)) await replica.fire();
    await expect.poll(() => eventsOf('tickSkipped', ...replicas)).toHaveLength(2);
    expect(eventsOf('tickInterrupted', ...replicas)).toMatchObject([{ tick: NEW_YEAR, attempt: 1, pid: process.pid }]);
    expect(complaintsOf(...replicas).filter((line) => /^warn .*was interrupted/.test(line))).toHaveLength(1);
    expect(eventsOf('tickSucceeded', ...replicas)).toEqual([]);
    expect(work).toHaveBeenCalledTimes(1);
  });

  it('is repeated with the same tick after each kill -9, three times in all', async () => {
    const logFile = scratchFile();
    const job = { cron: EVERY_SECOND, lasts: 60_000, logFile, options: { rerunIfInterrupted: true } };
    const replicas = await startReplicas(4, { ...freshOptions(), job });
    for (const attempt of [1, 2, 3]) {
      await expect.poll(() => starts(logFile)).toHaveLength(attempt);
      await replicas.find(({ pid }) => pid === starts(logFile).at(-1)!.pid)!.kill();
    }
    await expect.poll(() => starts(logFile)).toHaveLength(4);
    const [first, ...later] = starts(logFile).map(({ tick }) => tick!);
    expect(later.map((tick) => Math.sign(tick - first!))).toEqual([0, 0, 1]);
  }, 120_000);

  it('is repeated within 5 s by a replica that never fired the tick', async () => {
    const { work, ticks, start } = cluster(YEARLY, { rerunIfInterrupted: true });
    const [first, second] = await Promise.all([start(), start()]);
    work.mockImplementationOnce((lock) => aborted(lock.signal));
    await first.fire();
    await expect.poll(() => work).toHaveBeenCalled();
    await first.app.close();
    const freeAt = now();
    await expect.poll(() => eventsOf('tickSucceeded', second)).toMatchObject([{ tick: NEW_YEAR, attempt: 2 }]);
    expect(now() - freeAt).toBeLessThan(5000);
    expect(ticks()).toEqual([NEW_YEAR, NEW_YEAR]);
    expect(eventsOf('tickInterrupted', second)).toHaveLength(1);
  });

  it('is one that outlasts its holdTimeout, however it ends later', async () => {
    const { work, start } = cluster(YEARLY, { holdTimeout: 500 });
    const replica = await start();
    const finish = gate();
    work.mockReturnValue(finish.opened);
    await replica.fire();
    await expect.poll(() => eventsOf('tickInterrupted', replica)).toHaveLength(1);
    finish.open();
    await replica.locks.withLock('invoices', () => {});
    expect(await replica.locks.jobs()).toMatchObject([{ lastRun: { outcome: 'interrupted' }, lastSuccess: undefined }]);
    expect(eventsOf('tickSucceeded', replica)).toEqual([]);
  });

  it('is repeated by a lone replica that lost its lock', async () => {
    const { work, start } = cluster(YEARLY, { rerunIfInterrupted: true });
    const proxy = await proxyTo(zookeeper());
    const replica = await start({ connect: proxy.connect, sessionTimeout: 4000 });
    work.mockImplementationOnce(async (lock) => {
      proxy.refuse();
      await aborted(lock.signal);
      proxy.heal();
      lock.signal.throwIfAborted();
    });
    await replica.fire();
    await expect.poll(() => lastRunOf(replica).catch(String)).toMatchObject({ outcome: 'succeeded', attempt: 2 });
    expect(eventsOf('tickFailed', replica)).toEqual([]);
  });
});

describe('ticks that nobody ran', () => {
  it('are reported once, however many replicas come up', async () => {
    const { work, start, pretendLastRun } = cluster(YEARLY);
    await pretendLastRun(new Date(NEW_YEAR.getFullYear() - 2, 0, 1).getTime() + 5);
    const replicas = await Promise.all(times(3, () => start()));
    await expect.poll(() => eventsOf('ticksMissed', ...replicas)).not.toEqual([]);
    replicas.push(await start());
    await Promise.all(replicas.map(({ app }) => app.close()));
    expect(eventsOf('ticksMissed', ...replicas)).toMatchObject([{ first: LAST_NEW_YEAR, last: NEW_YEAR }]);
    expect(complaintsOf(...replicas)).toEqual([expect.stringMatching(/^warn .*no replica ran the ticks from/)]);
    expect(work).not.toHaveBeenCalled();
  });

  it('are exactly those between two lives of the application', async () => {
    const { ticks, start } = cluster(EVERY_SECOND);
    const before = await start();
    await expect.poll(() => eventsOf('tickSucceeded', before)).not.toEqual([]);
    await before.app.close();
    const last = Number(ticks().at(-1));
    await expect.poll(Date.now).toBeGreaterThan(last + 3200);
    const after = await start();
    await expect.poll(() => eventsOf('tickSucceeded', after).length).toBeGreaterThan(3);
    const missed = eventsOf('ticksMissed', after).flatMap(({ first, last }) =>
      times((+last - +first) / 1000 + 1, (index) => +first + index * 1000),
    );
    const upTo = Number(eventsOf('tickSucceeded', after)[0]!.tick);
    const accounted = [...missed, ...ticks().map(Number)]
      .filter((tick) => tick > last && tick <= upTo)
      .sort((a, b) => a - b);
    expect(accounted).toEqual(times((upTo - last) / 1000, (index) => last + (index + 1) * 1000));
  });

  it('are made up for with catchUp: the latest, once, within 5 s', async () => {
    const { ticks, start, pretendLastRun } = cluster(YEARLY, { catchUp: true });
    await pretendLastRun(new Date(NEW_YEAR.getFullYear() - 2, 0, 1).getTime() + 5);
    const replicas = await Promise.all(times(3, () => start()));
    await expect.poll(() => eventsOf('tickSucceeded', ...replicas), { timeout: 5000 }).toHaveLength(1);
    await Promise.all(replicas.map(({ fire }) => fire()));
    await expect.poll(() => eventsOf('tickSkipped', ...replicas)).toHaveLength(3);
    expect(ticks()).toEqual([NEW_YEAR]);
    expect(eventsOf('ticksMissed', ...replicas)).toMatchObject([{ first: LAST_NEW_YEAR, last: LAST_NEW_YEAR }]);
  });

  it('include the turn of an interval that each deploy starts afresh', async () => {
    const { work, start, pretendLastRun } = cluster(86_400_000, { catchUp: true });
    await pretendLastRun(Date.now() - 90_000_000);
    const replica = await start();
    await expect.poll(() => eventsOf('tickSucceeded', replica)).toHaveLength(1);
    expect([work.mock.calls.length, complaintsOf(replica)]).toEqual([1, []]);
  });

  it('do not exist for a job that has never run, or by an expression that is new', async () => {
    const { work, start, options } = cluster(YEARLY, { catchUp: true });
    const outsider = await startOutsider(options.connect);
    const first = await start();
    await first.fire();
    await expect.poll(() => eventsOf('tickSucceeded', first)).toHaveLength(1);
    await first.app.close();
    // As if that run had been on New Year's Day.
    const folder = `${options.rootPath}/.ticks`;
    const path = `${folder}/${(await outsider.children(folder)).find((node) => !node.includes('#'))}`;
    const read = async () => JSON.parse((await outsider.get(path)).data!);
    const then = { ran: [[+NEW_YEAR, +NEW_YEAR]], accounted: [[0, +NEW_YEAR]] };
    await outsider.send(['set', path, JSON.stringify({ ...(await read()), ...then }), -1]);

    const hourly = `0 ${(new Date().getMinutes() + 30) % 60} * * * *`;
    const second = await start({}, hourly);
    await expect.poll(async () => (await read()).timetable).toContain(hourly);
    await second.locks.withLock('invoices', () => second.locks.jobs());
    expect([work.mock.calls.length, complaintsOf(first, second)]).toEqual([1, []]);
  });
});

it.each([{}, { waitForCompletion: true }])(
  'warns once of a run that is still going, with its age: %j',
  async (cron) => {
    const { work, start } = cluster(EVERY_SECOND, {}, cron);
    const finish = gate();
    work.mockReturnValueOnce(finish.opened);
    const replica = await start();
    const skips = () => eventsOf('tickSkipped', replica).filter(({ cause }) => cause === 'stillRunning');
    await expect.poll(() => skips().length).toBeGreaterThan(3);
    finish.open();
    await expect.poll(() => eventsOf('tickSucceeded', replica).length).toBeGreaterThan(3);
    expect(complaintsOf(replica)).toEqual([expect.stringMatching(/^warn .*still going on .*, after \d+\.\d s$/)]);
  },
);

it('gives no warning on a replica that did not fire the tick that is running', async () => {
  const { work, start } = cluster('*/6 * * * * *');
  work.mockImplementation(() => new Promise((resolve) => setTimeout(resolve, 3000)));
  const [idle, runner] = await Promise.all([start(), start()]);
  idle.app.get(SchedulerRegistry).getCronJob('job').fireOnTick = async () => {};
  const since = Date.now();
  await expect.poll(() => eventsOf('tickSucceeded', runner).some(({ tick }) => +tick > since)).toBe(true);
  expect(complaintsOf(idle, runner)).toEqual([]);
});

it("restricts a job's records to the credentials", async () => {
  const { start, options } = cluster(YEARLY);
  const auth = { username: 'shop', password: 'secret' };
  const [replica, insider, outsider] = await Promise.all([
    start({ auth }),
    startOutsider(options.connect, auth),
    startOutsider(options.connect),
  ]);
  await replica.fire();
  await expect.poll(() => eventsOf('tickSucceeded', replica)).toHaveLength(1);
  const folder = `${options.rootPath}/.ticks`;
  const replies = await Promise.all((await insider.children(folder)).map((node) => outsider.get(`${folder}/${node}`)));
  expect(replies.map(({ code }) => code)).toEqual([Code.NoAuth, Code.NoAuth]);
});

describe('beside the released build', () => {
  const secondOf = ({ tick, firedAt }: { tick?: number; firedAt: number }) => Math.floor((tick ?? firedAt) / 1000);

  it('shares each tick through a rolling deploy and a rollback', async () => {
    const logFile = scratchFile();
    const options = { ...freshOptions(), job: { cron: EVERY_SECOND, lasts: 5, logFile } };
    const current = { ...options, job: { ...options.job, options: { catchUp: true, rerunIfInterrupted: true } } };
    const runsBy = ({ pid }: { pid: number }) => starts(logFile).filter((start) => start.pid === pid).length;
    // Whichever clock is ahead wins the ticks, so each build in turn has to skip those of the other.
    const old = await startReleasedReplica(options);
    await expect.poll(() => runsBy(old)).toBeGreaterThan(1);
    const upgraded = await startReplica({ ...current, clockSkew: 400 });
    await expect.poll(() => runsBy(upgraded)).toBeGreaterThan(3);
    const rolledBack = await startReleasedReplica({ ...options, clockSkew: 800 });
    await expect.poll(() => runsBy(rolledBack)).toBeGreaterThan(3);
    await expect
      .poll(() => upgraded.run(({ locks }) => locks.jobs()))
      .toMatchObject([{ job: 'Jobs.run', lastRun: { outcome: 'unknown' }, lastSuccess: { pid: upgraded.pid } }]);
    const ticks = starts(logFile).map(secondOf);
    expect(ticks).toEqual([...new Set(ticks)]);
  }, 120_000);

  it("repeats no tenant's tick across the upgrade, and then runs every tenant's", async () => {
    const logFile = scratchFile();
    const options = {
      ...freshOptions(),
      job: { cron: EVERY_SECOND, lasts: 5, logFile, tenants: ['tenant:eu', 'tenant:us'] },
    };
    const runsBy = ({ pid }: { pid: number }) => starts(logFile).filter((start) => start.pid === pid);
    const old = await startReleasedReplica(options);
    await expect.poll(() => runsBy(old).length).toBeGreaterThan(3);
    // Behind, it fires ticks that the released replica has run. Ahead, it runs ticks that the released one will fire.
    const behind = await startReplica({ ...options, clockSkew: -2000 });
    const runs = runsBy(old).length;
    await expect.poll(() => runsBy(old).length).toBeGreaterThan(runs + 3);
    await behind.kill();
    const ahead = await startReplica({ ...options, clockSkew: 2000 });
    await expect.poll(() => runsBy(ahead).length).toBeGreaterThan(11);

    const all = starts(logFile).map((start) => `${start.tenant} ${secondOf(start)}`);
    expect(all).toEqual([...new Set(all)]);
    const ticksOf = (tenant: string) =>
      runsBy(ahead)
        .filter((start) => start.tenant === tenant)
        .map(secondOf);
    expect(ticksOf('tenant:eu').filter((tick) => ticksOf('tenant:us').includes(tick)).length).toBeGreaterThan(3);
  }, 120_000);

  it('does not repeat a run that a released replica began', async () => {
    const logFile = scratchFile();
    const options = { ...freshOptions(), job: { cron: EVERY_SECOND, lasts: 60_000, logFile } };
    const old = await startReleasedReplica(options);
    await expect.poll(() => starts(logFile)).toHaveLength(1);
    await startReplica({ ...options, job: { ...options.job, options: { rerunIfInterrupted: true } } });
    await old.kill();
    await expect.poll(() => starts(logFile)).toHaveLength(2);
    expect(secondOf(starts(logFile)[1]!)).toBeGreaterThan(secondOf(starts(logFile)[0]!));
  }, 120_000);
});
