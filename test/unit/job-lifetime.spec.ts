import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { CronJob } from 'cron';
import { currentLock, DistributedLock, type DistributedLockOptions, type Lock } from 'nestjs-zookeeper-lock';
import { ZookeeperLockTestingModule } from 'nestjs-zookeeper-lock/testing';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { cronSchedule } from '../../lib/jobs/schedule';
import { Slots } from '../../lib/jobs/slots';
import { gate, startModule, times } from '../support/fixtures';
import { pass, sleep } from '../support/in-memory';
import { complaintsOf, EVERY_SECOND, eventsOf, YEARLY } from '../support/jobs';

const DAY = 86_400_000;

async function start(schedule: MethodDecorator, options: DistributedLockOptions = {}) {
  const work = vi.fn(async (_lock: Lock): Promise<unknown> => undefined);
  class Jobs {
    @schedule
    @DistributedLock('a', options)
    async run() {
      await work(currentLock());
    }
  }
  const imports = [ScheduleModule.forRoot(), ZookeeperLockTestingModule];
  const replica = await startModule({ imports, providers: [Jobs] });
  return { ...replica, work, registry: replica.app.get(SchedulerRegistry) };
}

async function startOnFakeClock(...args: Parameters<typeof start>) {
  vi.useFakeTimers({ now: new Date('2030-06-01T12:00:00.500Z') });
  const replica = await start(...args);
  onTestFinished(async () => {
    await Promise.all([replica.app.close(), pass(1000)]);
    vi.useRealTimers();
  });
  return replica;
}

/** Without a turn for each timer that would have been set meanwhile. */
async function jumpDays(count: number) {
  for (let day = 0; day < count; day++) {
    vi.advanceTimersByTime(DAY);
    await pass(1000);
  }
}

describe('a run that releases its own lock', () => {
  it.each(['succeeded', 'failed'])('is neither reported nor repeated, and ends as %s', async (outcome) => {
    const replica = await startOnFakeClock(Cron(YEARLY, { name: 'job' }), { rerunIfInterrupted: true });
    const { work, registry, locks } = replica;
    const finish = gate();
    work.mockImplementation(async (lock) => {
      await lock.release();
      await finish.opened;
      if (outcome === 'failed') throw new Error('no paper');
    });
    await registry.getCronJob('job').fireOnTick();
    await pass(5000);
    expect([work.mock.calls.length, complaintsOf(replica)]).toEqual([1, []]);
    expect(await locks.inspect('a')).toMatchObject({ holders: [] });
    expect(await locks.jobs()).toMatchObject([{ lastRun: { outcome: 'unknown' }, lastSuccess: undefined }]);
    finish.open();
    await pass(100);
    expect(await locks.jobs()).toMatchObject([{ lastRun: { outcome } }]);
  });

  it('counts as a success although later ticks have begun', async () => {
    const replica = await startOnFakeClock(Cron(EVERY_SECOND));
    replica.work.mockImplementation((lock) => Promise.all([lock.release(), sleep(2500)]));
    await pass(4400);
    const [job] = await replica.locks.jobs();
    expect(+job!.lastRun!.tick - +job!.lastSuccess!.tick).toBe(2000);
    expect(complaintsOf(replica)).toEqual([]);
    replica.work.mockReset();
    await pass(3000);
  });
});

describe('a job that the application has taken off its schedule', () => {
  const replacements: Record<string, [MethodDecorator, (registry: SchedulerRegistry) => void]> = {
    CronJob: [
      Cron(EVERY_SECOND, { name: 'job' }),
      (registry) => {
        registry.deleteCronJob('job');
        registry.addCronJob('job', new CronJob(EVERY_SECOND, () => {}, null, true));
      },
    ],
    timer: [
      Interval('job', 1000),
      (registry) => {
        registry.deleteInterval('job');
        registry.addInterval('job', setInterval(Object, 1000));
      },
    ],
  };

  it.each(Object.keys(replacements))('is not caught up on if another %s has its name', async (kind) => {
    const [schedule, replace] = replacements[kind]!;
    const replica = await startOnFakeClock(schedule, { catchUp: true });
    await pass(1200);
    replace(replica.registry);
    await pass(10_000);
    expect([replica.work.mock.calls.length, complaintsOf(replica)]).toEqual([1, []]);
  });

  it('is not caught up on after clearInterval()', async () => {
    const replica = await start(Interval('job', 50), { catchUp: true });
    const { work, registry } = replica;
    work.mockImplementation(async () => {
      clearInterval(registry.getInterval('job'));
      // The next turn is then due as the run ends.
      await sleep(100);
    });
    await expect.poll(() => eventsOf('tickSucceeded', replica)).not.toEqual([]);
    await sleep(200);
    expect(work).toHaveBeenCalledTimes(1);
  });
});

it.each(['started', 'stopped'])('keeps the record of a %s job that is long past a missed tick', async (state) => {
  const { registry, locks, work } = await startOnFakeClock(Cron('0 0 2 6 *', { name: 'job', timeZone: 'UTC' }));
  const job = registry.getCronJob('job');
  await job.fireOnTick();
  await pass(1000);
  await job.stop();
  await jumpDays(1);
  if (state === 'started') job.start();
  await jumpDays(35);
  await new CronJob(YEARLY, locks.oncePerTick('other', Object)).fireOnTick();
  await pass(1000);
  expect(await locks.jobs()).toMatchObject([{ job: 'job', lastSuccess: { attempt: 1 } }, { job: 'other' }]);
  expect(work).toHaveBeenCalledTimes(1);
});

it('refuses a CronJob in which a job made at run time could not be found', async () => {
  const { registry, locks } = await start(Cron(YEARLY));
  const changed = (onTick: () => unknown) => Object.assign(new CronJob(YEARLY, onTick), { _callbacks: undefined });
  registry.addCronJob('plain', changed(Object));
  expect(() => registry.addCronJob('ours', changed(locks.oncePerTick('b', Object)))).toThrow('its CronJob has changed');
});

it('invents no tick in the hour that repeats when summer time ends', () => {
  vi.useFakeTimers({ now: new Date('2030-10-27T00:50:00Z') });
  onTestFinished(() => void vi.useRealTimers());
  const job = new CronJob('*/15 * * * *', () => {}, null, false, 'Europe/Berlin');
  const timetable = cronSchedule(job, () => true).timetable();
  const tick = Date.parse('2030-10-27T01:00:00Z');
  expect(timetable.nextDue(tick)).toBe(tick + 900_000);
  // A second replica fires the same tick a little later.
  expect(timetable.claim([[tick, tick]], tick + 1500, tick + 1500)).toBeUndefined();
});

it('gives slots to a crowd in an order of its own, and to the whole crowd before later tasks', async () => {
  const slots = new Slots(1);
  const order: number[] = [];
  const use = (task: number): Promise<unknown> =>
    slots.use(async () => {
      order.push(task);
      if (order.length === 2) void use(100);
    });
  await Promise.all(times(100, use));
  await expect.poll(() => order.indexOf(100)).toBe(100);
  expect(order).not.toEqual(times(101, (task) => task));
});
