import { readFileSync } from 'node:fs';
import { Injectable, type Provider } from '@nestjs/common';
import { Cron, type CronOptions, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import {
  currentLock,
  DistributedLock,
  ZookeeperLockModule,
  type ZookeeperLockModuleOptions,
} from 'nestjs-zookeeper-lock';
import { EMPTY, Observable } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { copyMetadata } from '../../lib/nest/locked-methods';
import { block } from '../support/block';
import { aborted, gate, proxyTo, startApp, startModule, times, useZookeeper } from '../support/fixtures';
import { startOutsider } from '../support/outsider';
import { scratchFile, startReplica, startReplicas } from '../support/replica';

const zookeeper = useZookeeper();
let rootCount = 0;
const freshOptions = () => ({ connect: zookeeper().connect, rootPath: `/jobs${rootCount++}` });
const start = (providers: Provider[], options: ZookeeperLockModuleOptions = freshOptions()) =>
  startApp(options, { imports: [ScheduleModule.forRoot()], providers });

describe('in replica processes', () => {
  const readLog = (file: string) =>
    readFileSync(file, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line) as { what: string; firedAt: number; at: number; pid: number });
  const starts = (file: string) => readLog(file).filter(({ what }) => what === 'start');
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
      reason: expect.any(String),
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
    expect(replica.logs.join('\n')).toMatch(/^error .*a tick of job was missed/m);
    expect(job).not.toHaveBeenCalled();
  });

  it('runs once when the reply to its record is lost', async () => {
    const { Jobs, job } = defineJob();
    const proxy = await proxyTo(zookeeper());
    const options = freshOptions();
    const replica = await start([Jobs], { ...options, connect: proxy.connect });
    // The create of the record comes right before the write to it, and after those of the lock and the folder.
    const creates = proxy.requests.create;
    let dropped: Promise<void> | undefined;
    let count = creates;
    Object.defineProperty(proxy.requests, 'create', {
      get: () => count,
      set(value) {
        count = value;
        if (count === creates + 3) dropped = proxy.dropNextReply('setData');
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
    const record = JSON.stringify({ v: 1, ran: [[0, now - 3_600_000]] });
    await (await startOutsider(options.connect)).send(['set', `${options.rootPath}/.ticks/invoices#job`, record, -1]);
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

describe('at boot', () => {
  it('refuses options that cannot work', async () => {
    class Unscheduled {
      @DistributedLock('a', { oncePerTick: true })
      async run() {}
    }
    class Reader {
      @Interval(1000)
      @DistributedLock('a', { shared: true })
      async run() {}
    }
    class Cold {
      @Cron('0 0 1 1 *')
      @DistributedLock('a', { oncePerTick: false })
      run(): Observable<void> {
        return EMPTY;
      }
    }
    const namesake = () => {
      class Cleanup {
        @Interval(1000)
        @DistributedLock('a')
        async run() {}
      }
      return { provide: Symbol(), useClass: Cleanup };
    };
    await expect(start([Unscheduled])).rejects.toThrow('Unscheduled.run has oncePerTick, but neither');
    await expect(start([Reader])).rejects.toThrow('need oncePerTick: false');
    await expect(start([Cold])).rejects.toThrow('Cold.run returns an Observable');
    await expect(start([namesake(), namesake()])).rejects.toThrow('Two scheduled jobs are called Cleanup.run');
  });
});

describe('a leader', () => {
  it('backs off when its work throws', async () => {
    const { locks, logs } = await startApp(freshOptions());
    locks.lead('a', () => Promise.reject(new Error('no broker')));
    const pauses = () =>
      logs.flatMap((line) => /^error .*next campaign in (\d+) ms: Error: no broker/.exec(line)?.[1] ?? []);
    await expect.poll(pauses).toEqual(['1000', '2000']);
  });

  it('keeps the lock while it steps down', async () => {
    const { locks } = await startApp(freshOptions());
    const [leading, windDown] = [gate(), gate()];
    const leadership = locks.lead('a', async (lock) => {
      leading.open();
      await aborted(lock.signal);
      await windDown.opened;
    });
    await leading.opened;
    const stopped = leadership.stop();
    expect((await locks.inspect('a')).holders).toHaveLength(1);
    windDown.open();
    await stopped;
    expect((await locks.inspect('a')).holders).toEqual([]);
  });
});
