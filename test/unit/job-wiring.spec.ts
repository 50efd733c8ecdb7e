import { Inject, Injectable, Module, type Provider } from '@nestjs/common';
import { Cron, Interval, ScheduleModule, SchedulerRegistry, Timeout } from '@nestjs/schedule';
import { currentLock, DistributedLock, ZookeeperLockModule } from 'nestjs-zookeeper-lock';
import { ZookeeperLockTestingModule } from 'nestjs-zookeeper-lock/testing';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { EMPTY, Observable } from 'rxjs';
import { startModule } from '../support/fixtures';
import { complaintsOf, eventsOf, YEARLY } from '../support/jobs';

const start = (providers: Provider[], imports: any[] = [ScheduleModule.forRoot()]) =>
  startModule({ imports: [...imports, ZookeeperLockTestingModule], providers });

/** Fires every cron job of every registry twice, which is one tick. */
async function fireAll({ app, events }: Awaited<ReturnType<typeof start>>) {
  const jobs = app.get(SchedulerRegistry, { each: true }).flatMap((registry) => [...registry.getCronJobs().values()]);
  for (const round of [1, 2]) {
    for (const job of jobs) await job.fireOnTick();
    const ended = () => eventsOf('tickSucceeded', { events }).length + eventsOf('tickSkipped', { events }).length;
    await expect.poll(ended).toBe(round * jobs.length);
  }
}

it('runs a job once when forRoot is imported twice beside the testing module', async () => {
  let runs = 0;
  @Injectable()
  class Job {
    @Cron(YEARLY)
    @DistributedLock('job')
    async run() {
      runs++;
    }
  }
  const imports = [ScheduleModule.forRoot(), ZookeeperLockModule.forRoot(), ZookeeperLockModule.forRoot()];
  await fireAll(await start([Job], imports));
  expect(runs).toBe(1);
});

describe('which job is which', () => {
  const ran: string[] = [];
  const regional = (name: (region: string) => string | string[]) => {
    ran.length = 0;
    @Injectable()
    class Job {
      readonly #region: string;
      constructor(@Inject('region') region: string) {
        this.#region = region;
      }

      region() {
        return this.#region;
      }

      @Cron(YEARLY)
      @DistributedLock(function (this: Job) {
        return name(this.region());
      })
      async run() {
        ran.push(this.#region);
      }
    }
    return Job;
  };
  const made = (Job: any) => ['eu', 'us'].map((region) => ({ provide: region, useFactory: () => new Job(region) }));
  const moduleWith = (Job: any, region: string) => {
    @Module({ providers: [Job, { provide: 'region', useValue: region }] })
    class Feature {}
    return Feature;
  };

  it("runs each tenant's tick when their first lock is the same", async () => {
    await fireAll(await start(made(regional((region) => ['ledger', `tenant:${region}`]))));
    expect(ran.sort()).toEqual(['eu', 'us']);
  });

  it('runs a job whose only lock is the first of a namesake', async () => {
    await fireAll(await start(made(regional((region) => (region === 'eu' ? 'ledger' : ['ledger', region])))));
    expect(ran.sort()).toEqual(['eu', 'us']);
  });

  it('runs a provider that is listed twice once', async () => {
    const Job = regional(() => 'ledger');
    await fireAll(await start([], [ScheduleModule.forRoot(), moduleWith(Job, 'eu'), moduleWith(Job, 'eu')]));
    expect(ran).toEqual(['eu']);
  });

  it('refuses two objects with one lock that may do different work', async () => {
    const Job = regional(() => 'ledger');
    const refusal = /Two scheduled jobs are called Job.run .* Give each a lock name of its own/;
    await expect(start(made(Job))).rejects.toThrow(refusal);
    const imports = [ScheduleModule.forRoot(), moduleWith(Job, 'eu'), moduleWith(Job, 'us')];
    await expect(start([], imports)).rejects.toThrow(refusal);
  });

  it('lets classes share a name if their locks differ', async () => {
    const classes = (...locks: string[]) => [
      { provide: 'region', useValue: 'eu' },
      ...locks.map((lock) => ({ provide: Symbol(), useClass: regional(() => lock) })),
    ];
    await fireAll(await start(classes('a', 'b')));
    expect(ran).toHaveLength(2);
    await expect(start(classes('a', 'a'))).rejects.toThrow('Two scheduled jobs are called Job.run');
  });
});

describe('a job that ran without the lock', () => {
  it.each([undefined, 'named'])('runs quietly with the scheduler imported twice, as %s', async (name) => {
    const work = vi.fn();
    class Jobs {
      @Cron(YEARLY, { name })
      @DistributedLock('a')
      async run() {
        work();
      }
    }
    const replica = await start([Jobs], [ScheduleModule.forRoot(), ScheduleModule.forRoot({ timeouts: false })]);
    await fireAll(replica);
    expect([work.mock.calls.length, complaintsOf(replica)]).toEqual([1, []]);
  });

  const DECORATORS = { Cron: () => Cron(YEARLY), Interval: () => Interval(50), Timeout: () => Timeout(1) };
  const kinds = Object.keys(DECORATORS) as (keyof typeof DECORATORS)[];
  const pairs = kinds.flatMap((upper) => kinds.map((lower) => [upper, lower] as const));

  it.each(pairs)('goes by @%s above @%s, wherever the lock is', async (upper, lower) => {
    const ran = new Map<string, boolean>();
    const note = (name: string) => void ran.set(name, currentLock().tick !== undefined);
    const [above, below] = [DECORATORS[upper], DECORATORS[lower]];
    class Jobs {
      @DistributedLock('a')
      @above()
      @below()
      async top() {
        note('top');
      }

      @above()
      @DistributedLock('b')
      @below()
      async middle() {
        note('middle');
      }

      @above()
      @below()
      @DistributedLock('c')
      async bottom() {
        note('bottom');
      }
    }
    const replica = await start([Jobs]);
    if (upper === 'Cron') await fireAll(replica);
    await expect.poll(() => [...ran.values()]).toEqual(Array(3).fill(upper !== 'Timeout'));
    expect(complaintsOf(replica)).toEqual([]);
  });

  it('runs once in each subclass that inherits, overrides or schedules it', async () => {
    const ran: string[] = [];
    class Base {
      @Cron(YEARLY)
      @DistributedLock('a')
      async run() {
        ran.push(this.constructor.name);
      }
    }
    class Inheriting extends Base {}
    class Rescheduled extends Base {
      @Cron('0 0 2 1 *')
      override async run() {
        await super.run();
      }
    }
    class Relocked extends Base {
      @Cron(YEARLY)
      @DistributedLock('b')
      override async run() {
        await super.run();
      }
    }
    class Unscheduled extends Base {
      override async run() {}
    }
    const replica = await start([Base, Inheriting, Rescheduled, Relocked, Unscheduled]);
    await fireAll(replica);
    expect(ran.sort()).toEqual(['Base', 'Inheriting', 'Relocked', 'Rescheduled']);
    expect(complaintsOf(replica)).toEqual([]);
  });

  it('is left alone where the scheduler is told not to run it, or is absent', async () => {
    class Jobs {
      @Cron(YEARLY)
      @DistributedLock('a', { oncePerTick: true, catchUp: true })
      async run() {}
    }
    for (const imports of [[ScheduleModule.forRoot({ cronJobs: false })], []]) {
      expect(await (await start([Jobs], imports)).locks.jobs()).toEqual([]);
    }
  });
});

describe('the boot fails', () => {
  it('for options that cannot work', async () => {
    const boot = (schedule: MethodDecorator, options: object) => {
      class Jobs {
        @schedule
        @DistributedLock('a', options)
        async run() {}
      }
      return start([Jobs]);
    };
    class Cold {
      @Cron(YEARLY)
      @DistributedLock('a', { oncePerTick: false })
      run(): Observable<void> {
        return EMPTY;
      }
    }
    await expect(boot(() => {}, { oncePerTick: true })).rejects.toThrow('Jobs.run has oncePerTick, but neither');
    await expect(boot(Timeout(9), { catchUp: true })).rejects.toThrow('Jobs.run has catchUp, but neither');
    await expect(boot(Cron(YEARLY), { catchUp: true, oncePerTick: false })).rejects.toThrow('does not work with');
    await expect(boot(Interval(1000), { shared: true })).rejects.toThrow('need oncePerTick: false');
    await expect(start([Cold])).rejects.toThrow('Cold.run returns an Observable');
  });

  const Explorer = ScheduleModule.forRoot().providers![0] as any;
  const { lookupSchedulers, explore } = Explorer.prototype;
  const changes: Record<string, (method: object) => void> = {
    'renames its look-up and its metadata key': (method) => {
      Reflect.deleteMetadata('SCHEDULER_TYPE', method);
      delete Explorer.prototype.lookupSchedulers;
      Explorer.prototype.explore = () => {};
    },
    'no longer calls its look-up': () => (Explorer.prototype.explore = () => {}),
    'renames its metadata key': (method) => {
      Reflect.deleteMetadata('SCHEDULER_TYPE', method);
      Explorer.prototype.lookupSchedulers = function (instance: any, key: string) {
        if (instance[key] === method) this.schedulerOrchestrator.addCron(method, { cronTime: YEARLY });
      };
    },
    'mounts jobs in another way': (method) => {
      Explorer.prototype.lookupSchedulers = function (instance: any, key: string) {
        if (instance[key] === method) this.schedulerOrchestrator.addJob?.(method);
      };
    },
    'renames its orchestrator': () => {
      Explorer.prototype.explore = function () {
        delete this.schedulerOrchestrator;
        explore.call(this);
      };
    },
  };

  it.each(Object.keys(changes))('for a scheduler that %s', async (change) => {
    class Jobs {
      @Cron(YEARLY)
      @DistributedLock('a')
      async run() {}
    }
    onTestFinished(() => void Object.assign(Explorer.prototype, { lookupSchedulers, explore }));
    changes[change]!(Reflect.get(Jobs.prototype, 'run'));
    await expect(start([Jobs])).rejects.toThrow('oncePerTick does not work with this version of @nestjs/schedule');
  });
});
