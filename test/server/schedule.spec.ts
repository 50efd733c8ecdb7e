import { Injectable, type Provider } from '@nestjs/common';
import { Cron, type CronOptions, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import {
  currentLock,
  DistributedLock,
  ZookeeperLockModule,
  type ZookeeperLockModuleOptions,
} from 'nestjs-zookeeper-lock';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { copyMetadata } from '../../lib/nest/locked-methods';
import { block } from '../support/block';
import { proxyTo, startApp, startModule, times, useZookeeper } from '../support/fixtures';
import { readLog, starts } from '../support/jobs';
import { startOutsider } from '../support/outsider';
import { scratchFile, startReplica, startReplicas } from '../support/replica';

const zookeeper = useZookeeper();
let rootCount = 0;
const freshOptions = () => ({ connect: zookeeper().connect, rootPath: `/jobs${rootCount++}` });
const start = (providers: Provider[], options: ZookeeperLockModuleOptions = freshOptions()) =>
  startApp(options, { imports: [ScheduleModule.forRoot()], providers });

describe('in replica processes', () => {
  const SLOWLY = { timeout: 60_000 };

  it('runs 30 ticks once each, with skewed clocks, a kill and a restart', async () => {
    const logFile = scratchFile();
    const options = { ...freshOptions(), job: { cron: '* * * * * *', lasts: 5, logFile } };
    const [, , ahead] = await Promise.all([-2000, 0, 2000].map((clockSkew) => startReplica({ ...options, clockSkew })));
    const first = Math.ceil(Date.now() / 1000) + 1;
    const ticks = () =>
      starts(logFile)
        .map(({ firedAt }) => Math.floor(firedAt / 1000) - first)
        .filter((tick) => tick >= 0 && tick < 30)
        .sort((a, b) => a - b);
    // Right after a run: a kill between a tick's record and its handler would rightly cost that tick.
    await expect.poll(ticks, SLOWLY).toContain(8);
    await ahead!.kill();
    await expect.poll(ticks, SLOWLY).toContain(15);
    await startReplica({ ...options, clockSkew: 2000 });
    await expect.poll(() => Date.now() / 1000 - first, SLOWLY).toBeGreaterThan(33);
    expect(ticks()).toEqual(times(30, Number));
    expect(new Set(starts(logFile).map(({ pid }) => pid)).size).toBeGreaterThanOrEqual(3);
  }, 120_000);

  it('never overlaps a job of three session timeouts, and lets no ticks pile up', async () => {
    const logFile = scratchFile();
    const job = { cron: '* * * * * *', lasts: 6400, logFile };
    await startReplicas(3, { ...freshOptions(), sessionTimeout: 2000, job });
    await expect.poll(() => starts(logFile).length, SLOWLY).toBe(3);
    expect(readLog(logFile).map(({ what }) => what)).toEqual(['start', 'end', 'start', 'end', 'start']);
    const [one, two, three] = starts(logFile).map(({ firedAt }) => firedAt);
    expect(Math.min(two! - one!, three! - two!)).toBeGreaterThan(5500);
  });

  it('runs an interval once a period across replicas whose clocks are minutes apart', async () => {
    const logFile = scratchFile();
    const options = { ...freshOptions(), job: { interval: 500, lasts: 5, logFile } };
    await Promise.all([-300_000, 0, 300_000].map((clockSkew) => startReplica({ ...options, clockSkew })));
    const before = starts(logFile).length;
    await expect.poll(() => starts(logFile).length, SLOWLY).toBeGreaterThan(before + 12);
    const runs = starts(logFile).slice(before);
    expect(runs[12]!.at - runs[0]!.at).toBeGreaterThan(11 * 500);
  });

  it('is neither blocked nor doubled by a replica whose clock is years ahead', async () => {
    const logFile = scratchFile();
    const options = { ...freshOptions(), job: { cron: '* * * * * *', lasts: 5, logFile } };
    const clockSkew = 3 * 365 * 86_400_000;
    const broken = await startReplica({ ...options, clockSkew });
    await expect.poll(() => starts(logFile).length).toBeGreaterThan(1);
    const sane = await startReplica(options);
    const before = starts(logFile).length;
    await expect.poll(() => starts(logFile).length).toBeGreaterThan(before + 2);
    await broken.kill();
    const atKill = starts(logFile).length;
    await expect.poll(() => starts(logFile).length).toBeGreaterThan(atKill + 1);
    const ticks = starts(logFile).map(({ firedAt, pid }) =>
      Math.floor((firedAt - (pid === sane.pid ? 0 : clockSkew)) / 1000),
    );
    expect(ticks).toEqual([...new Set(ticks)]);
  });

  it("passes leadership on after the leader's kill -9, with a larger token", async () => {
    const replicas = await startReplicas(2, { ...freshOptions(), sessionTimeout: 60_000 });
    for (const replica of replicas) {
      await replica.run(({ locks, note }) => {
        locks.lead('poller', async (lock) => new Promise(() => void lock.fencingToken().then(note)));
      });
    }
    await expect.poll(() => replicas.flatMap(({ notes }) => notes)).toHaveLength(1);
    const [follower, leader] = replicas.sort((a, b) => a.notes.length - b.notes.length);
    await leader!.kill();
    await expect.poll(() => follower!.notes).toHaveLength(1);
    expect(follower!.notes[0]).toBeGreaterThan(leader!.notes[0]);
  });
});

describe('with ticks fired by the test', () => {
  /** A job that is due once a year, so that every firing is of the same tick until the clock is moved. */
  const YEARLY = '0 0 1 1 *';
  const manual = (name: string) => ({ name, waitForCompletion: true });
  const fire = ({ app }: Awaited<ReturnType<typeof start>>, name = 'job') =>
    app.get(SchedulerRegistry).getCronJob(name).fireOnTick();

  function defineJob(expression = YEARLY, cronOptions = {}, lockOptions = {}) {
    const job = vi.fn(async (): Promise<unknown> => currentLock().name);
    @Injectable()
    class Jobs {
      @Cron(expression, { ...manual('job'), ...cronOptions } as CronOptions)
      @DistributedLock('invoices', lockOptions)
      async run() {
        return job();
      }
    }
    return { Jobs, job };
  }

  it('skips quietly on the others, also after the winner has restarted', async () => {
    const [{ Jobs, job }, options] = [defineJob(), freshOptions()];
    const [one, two] = [await start([Jobs], options), await start([Jobs], options)];
    await Promise.all([fire(one), fire(two)]);
    await one.app.close();
    const restarted = await start([Jobs], options);
    await fire(restarted);
    expect(job).toHaveBeenCalledTimes(1);
    expect(restarted.events).toContainEqual({
      type: 'tickSkipped',
      name: 'invoices',
      job: 'job',
      tick: new Date(new Date().getFullYear(), 0, 1),
      cause: 'alreadyRun',
      reason: 'it has run already',
    });
    expect([one, two, restarted].flatMap(({ logs }) => logs).filter((line) => /^(warn|error)/.test(line))).toEqual([]);
  });

  it.each(['first', 'last'])('works in the other decorator order, under a wrapper, imported %s', async (position) => {
    const job = vi.fn();
    const Wrap: MethodDecorator = (_target, _key, descriptor: PropertyDescriptor) => {
      const method = descriptor.value;
      descriptor.value = async function (this: unknown) {
        await Promise.resolve();
        return method.call(this);
      };
    };
    class Jobs {
      @DistributedLock('a')
      @Cron(YEARLY, manual('below'))
      async below() {
        job('below');
      }

      @Cron(YEARLY, manual('wrapped'))
      @Wrap
      @DistributedLock('a')
      async wrapped() {
        job('wrapped');
      }
    }
    const imports = [ZookeeperLockModule.forRoot(freshOptions()), ScheduleModule.forRoot()];
    if (position === 'last') imports.reverse();
    const app = await startModule({ imports, providers: [{ provide: Jobs, useFactory: () => new Jobs() }] });
    await Promise.all([fire(app, 'below'), fire(app, 'wrapped')]);
    await Promise.all([fire(app, 'below'), fire(app, 'wrapped')]);
    expect(job.mock.calls.map(String).sort()).toEqual(['below', 'wrapped']);
  });

  it('works behind a tracing proxy that calls the bare object', async () => {
    const { Jobs, job } = defineJob();
    const bare = new Jobs();
    const run = copyMetadata(Reflect.get(bare, 'run'), bare.run.bind(bare));
    const traced = new Proxy(bare, { get: (target, key) => (key === 'run' ? run : Reflect.get(target, key)) });
    const replica = await start([{ provide: Jobs, useValue: traced }]);
    await fire(replica);
    await fire(replica);
    expect(job).toHaveBeenCalledTimes(1);
  });

  it('never skips a direct call, and gives the plain lock with oncePerTick: false', async () => {
    const { Jobs, job } = defineJob();
    const replica = await start([Jobs]);
    await fire(replica);
    expect([await replica.app.get(Jobs).run(), await replica.app.get(Jobs).run()]).toEqual(['invoices', 'invoices']);
    expect(job).toHaveBeenCalledTimes(3);

    const plain = defineJob(YEARLY, {}, { oncePerTick: false });
    const other = await start([plain.Jobs]);
    await fire(other);
    await fire(other);
    expect(plain.job).toHaveBeenCalledTimes(2);
  });

  it('waits beyond waitTimeout for a lock that something else holds', async () => {
    const { Jobs, job } = defineJob();
    const proxy = await proxyTo(zookeeper());
    const replica = await start([Jobs], {
      ...freshOptions(),
      connect: proxy.connect,
      waitTimeout: 0,
      sessionTimeout: 4000,
    });
    const held = await replica.locks.acquire('invoices');
    const firing = fire(replica);
    const { heartbeat } = proxy.requests;
    await expect.poll(() => proxy.requests.heartbeat).toBeGreaterThan(heartbeat + 1);
    expect(job).not.toHaveBeenCalled();
    await held.release();
    await firing;
    expect(job).toHaveBeenCalledTimes(1);
  });

  it('does not start the job if its lock went during a pause after the claim', async () => {
    const { Jobs, job } = defineJob();
    const replica = await start([Jobs], { ...freshOptions(), sessionTimeout: 2000, stallTimeout: 500 });
    replica.locks.events$.subscribe(({ type }) => type === 'tickStarted' && block(2500));
    await fire(replica);
    expect(replica.events.map(({ type }) => type)).toEqual(expect.arrayContaining(['tickStarted', 'lost']));
    expect(job).not.toHaveBeenCalled();
  });

  it.each([
    ['this release', /\/[0-9a-f]{32}$/],
    ['the first release', /#job$/],
  ])('does not overwrite a claim by %s that comes between its read and its write', async (_, record) => {
    const { Jobs, job } = defineJob();
    const options = freshOptions();
    const [replica, outsider] = await Promise.all([start([Jobs], options), startOutsider(options.connect)]);
    await expect.poll(() => replica.locks.jobs()).toHaveLength(1);
    await outsider.send(['create', `${options.rootPath}/.ticks/invoices#job`, '', 0]);
    const { session } = (replica.locks as any).runtime.locker.connection;
    const send = session.send.bind(session);
    session.send = async (request: any, ...rest: unknown[]) => {
      const [operation, path] = request;
      if (operation === 'set' && record.test(path)) {
        const stored = JSON.parse((await outsider.get(path)).data || '{"v":1}');
        await outsider.send(['set', path, JSON.stringify({ ...stored, ran: [[Date.now(), Date.now()]] }), -1]);
      }
      return send(request, ...rest);
    };
    await fire(replica);
    expect(job).not.toHaveBeenCalled();
    expect(replica.events).toContainEqual(expect.objectContaining({ cause: 'alreadyRun' }));
  });

  it('lets no ticks pile up behind one that waits for the lock', async () => {
    const { Jobs, job } = defineJob('* * * * * *', { waitForCompletion: false });
    const { locks, events } = await start([Jobs]);
    await using _held = await locks.acquire('invoices');
    const runs = job.mock.calls.length;
    await expect.poll(() => events.filter((event: any) => event.cause === 'stillWaiting').length).toBeGreaterThan(1);
    expect(job).toHaveBeenCalledTimes(runs);
  });

  it('skips a tick whose own waitTimeout runs out', async () => {
    const { Jobs, job } = defineJob(YEARLY, {}, { waitTimeout: 400 });
    const replica = await start([Jobs]);
    const held = await replica.locks.acquire('invoices');
    void fire(replica);
    await expect.poll(() => replica.events).toContainEqual(expect.objectContaining({ cause: 'lockTaken' }));
    await held.release();
    await replica.locks.withLock('invoices', () => {});
    expect(job).not.toHaveBeenCalled();
  });

  it('warns of a tick that only waits for its lock, and does not delay shutdown for it', async () => {
    const { Jobs, job } = defineJob('* * * * * *');
    const options = freshOptions();
    await using _held = await (await start([], options)).locks.acquire('invoices');
    const replica = await start([Jobs], { ...options, shutdownTimeout: Infinity });
    await expect.poll(() => replica.logs.join('\n')).toMatch(/^warn .*still waiting for the lock, after/m);
    await replica.app.close();
    expect(replica.events).toContainEqual(expect.objectContaining({ cause: 'shuttingDown' }));
    expect(job).not.toHaveBeenCalled();
  });

  it('logs the error of a run that throws, and does not repeat it', async () => {
    const { Jobs, job } = defineJob();
    job.mockRejectedValue(new Error('printer on fire'));
    const replica = await start([Jobs]);
    await fire(replica);
    await fire(replica);
    expect(replica.logs.filter((line) => line.startsWith('error'))).toEqual(['error Error: printer on fire']);
  });

  it('logs a tick that it missed because ZooKeeper was unreachable', async () => {
    const { Jobs, job } = defineJob();
    const proxy = await proxyTo(zookeeper());
    const replica = await start([Jobs], { ...freshOptions(), connect: proxy.connect, waitTimeout: 100 });
    proxy.refuse();
    await expect.poll(replica.states).toContain('disconnected');
    await fire(replica);
    proxy.heal();
    expect(replica.logs.join('\n')).toMatch(/^error .*this replica missed the tick/m);
    expect(job).not.toHaveBeenCalled();
  });

  it('runs once when the reply to its record is lost', async () => {
    const { Jobs, job } = defineJob();
    const proxy = await proxyTo(zookeeper());
    const options = freshOptions();
    const replica = await start([Jobs], { ...options, connect: proxy.connect });
    await expect.poll(() => replica.locks.jobs()).toHaveLength(1);
    // The write to the job's record comes right after the creates of the lock and of the shared record.
    const creates = proxy.requests.create;
    let dropped: Promise<void> | undefined;
    let count = creates;
    Object.defineProperty(proxy.requests, 'create', {
      get: () => count,
      set(value) {
        count = value;
        if (count === creates + 2) dropped = proxy.dropNextReply('setData');
      },
    });
    await fire(replica);
    await dropped;
    expect(replica.states()).toEqual(['connected', 'disconnected', 'connected']);
    expect(job).toHaveBeenCalledTimes(1);
    const { data } = await (await startOutsider(zookeeper().connect)).get(`${options.rootPath}/.ticks/invoices#job`);
    expect(JSON.parse(data!)).toMatchObject({ v: 1, holder: { node: `${options.rootPath}/invoices` } });
  });

  // Due at the top of each hour of the zone, which is half past in UTC.
  it.each([{ timeZone: 'Asia/Kolkata' }, { utcOffset: 330 }, { utcOffset: -210 }])('follows %j', async (zone) => {
    const { Jobs, job } = defineJob('0 * * * *', { ...zone, disabled: true });
    const replica = await start([Jobs]);
    onTestFinished(() => void vi.useRealTimers());
    const due = Math.floor(Date.now() / 3_600_000) * 3_600_000 + 1_800_000;
    const runs: number[] = [];
    // Two firings of the tick before, then a prompt and a late one of this tick.
    for (const time of [due - 1_700_000, due - 1000, due + 5, due + 1_700_000]) {
      vi.setSystemTime(time);
      await fire(replica);
      runs.push(job.mock.calls.length);
    }
    expect(runs).toEqual([1, 1, 2, 2]);
  });

  it('notices that its clock has been set back by more than an hour', async () => {
    const { Jobs, job } = defineJob('0 * * * *', { disabled: true });
    const options = freshOptions();
    const replica = await start([Jobs], options);
    await fire(replica);
    // By ZooKeeper's clock, the ticks up to an hour ago have run, and this one has not.
    const now = Date.now();
    const outsider = await startOutsider(options.connect);
    for (const node of await outsider.children(`${options.rootPath}/.ticks`)) {
      const path = `${options.rootPath}/.ticks/${node}`;
      const record = { ...JSON.parse((await outsider.get(path)).data!), ran: [[0, now - 3_600_000]] };
      await outsider.send(['set', path, JSON.stringify(record), -1]);
    }
    onTestFinished(() => void vi.useRealTimers());
    vi.setSystemTime(now - 5_400_000);
    await fire(replica);
    expect(job).toHaveBeenCalledTimes(2);
  });

  it('runs a job for one date once', async () => {
    const options = freshOptions();
    const { Jobs, job } = defineJob(new Date(Date.now() + 5000) as never);
    const replicas = await Promise.all([start([Jobs], options), start([Jobs], options)]);
    await expect
      .poll(() => replicas.flatMap(({ events }) => events).some(({ type }) => type === 'tickSkipped'))
      .toBe(true);
    await expect.poll(() => job).toHaveBeenCalledTimes(1);
  });
});

it.each(['request', 'reply'])("loses no tick of a lone replica's interval to a slow %s", async (slow) => {
  let runs = 0;
  class Jobs {
    @Interval(1000)
    @DistributedLock('a')
    async run() {
      runs++;
    }
  }
  // The proxy runs in this process, so a blocked loop holds up the request there. Without it, the reply waits.
  const { connect } = slow === 'request' ? await proxyTo(zookeeper()) : zookeeper();
  const { locks, events } = await start([Jobs], { ...freshOptions(), connect });
  locks.events$.subscribe(({ type }) => {
    if (type !== 'acquired' || runs !== 1) return;
    setImmediate(() => block(330));
  });
  const skips = () => events.filter(({ type }) => type === 'tickSkipped');
  await expect.poll(() => runs + skips().length).toBeGreaterThanOrEqual(3);
  expect(skips()).toEqual([]);
});
