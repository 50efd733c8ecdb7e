// The lock encloses whatever wraps a locked method, and no path to the method is unlocked or locks twice.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Controller, Get, Injectable, Module, type Provider, Scope, SetMetadata, UseGuards } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import {
  currentLock,
  DistributedLock,
  type DistributedLockOptions,
  LockLostError,
  LockTimeoutError,
} from 'nestjs-zookeeper-lock';
import {
  catchError,
  concat,
  defer,
  ignoreElements,
  mergeMap,
  firstValueFrom,
  shareReplay,
  startWith,
  lastValueFrom,
  NEVER,
  Observable,
  of,
  retry,
  take,
  timeout,
  toArray,
} from 'rxjs';
import { beforeEach, describe, expect, it, vi } from 'vitest';
import { copyMetadata } from '../../lib/nest/locked-methods';
import { failureOf, gate, startApp, useZookeeper } from '../support/fixtures';

type Around = (inner: (...args: any[]) => any, ...args: any[]) => unknown;

const zookeeper = useZookeeper();
let steps: string[];
let rootCount = 0;
beforeEach(() => void (steps = []));

async function start(metadata: Parameters<typeof startApp>[1], rootPath = `/wrappers${rootCount++}`) {
  const started = await startApp({ connect: zookeeper().connect, rootPath, waitTimeout: 2000 }, metadata);
  started.locks.events$.subscribe((event) => {
    if (event.type === 'acquired' || event.type === 'released') steps.push(`${event.type} ${event.name}`);
  });
  return started;
}

async function create<T>(type: new () => T) {
  const { app, locks } = await start({ providers: [type] });
  return { instance: app.get<T>(type), locks };
}

function wrap(method: (...args: any[]) => any, around: Around) {
  return copyMetadata(method, function (this: unknown, ...args: unknown[]) {
    return around((...given) => method.apply(this, given), ...args);
  });
}

const Wrap =
  (around: Around): MethodDecorator =>
  (_, __, descriptor: PropertyDescriptor) => {
    descriptor.value = wrap(descriptor.value, around);
  };

const transaction: Around = async (inner, ...args) => {
  steps.push('begin');
  await nextTurn();
  const result = await inner(...args);
  await nextTurn();
  steps.push('commit');
  return result;
};

const body = () => void steps.push(`body ${currentLock().name}`);
const ENCLOSED = ['acquired a', 'begin', 'body a', 'commit', 'released a'];

const WrapInNewDescriptor: MethodDecorator = (_, __, descriptor: PropertyDescriptor) => ({
  ...descriptor,
  value: wrap(descriptor.value, transaction),
});

const WrapAll: ClassDecorator = ({ prototype }) => void (prototype.run = wrap(prototype.run, transaction));

function define(above: MethodDecorator, options?: DistributedLockOptions, work: () => unknown = body) {
  class Service {
    @above
    @DistributedLock((name = 'a') => name, options)
    async run(_name?: string) {
      return work();
    }
  }
  return Service;
}
const plain = () => define(SetMetadata('plain', true));

describe('the lock encloses', () => {
  const classes: Record<string, () => ReturnType<typeof plain>> = {
    'a decorator above it': () => define(Wrap(transaction)),
    'a decorator below it': () => {
      class Service {
        @DistributedLock('a')
        @Wrap(transaction)
        async run() {
          body();
        }
      }
      return Service;
    },
    'a decorator that returns a new descriptor': () => define(WrapInNewDescriptor),
    'a class decorator': () => {
      const Service = plain();
      WrapAll(Service);
      return Service;
    },
    'a class decorator of a subclass': () => {
      @WrapAll
      class Subclass extends plain() {}
      return Subclass;
    },
    'an inherited decorator': () => class extends define(Wrap(transaction)) {},
    "the base class's decorator, in a super call": () => {
      const Base = define(WrapInNewDescriptor);
      return class extends Base {
        override run() {
          return super.run();
        }
      };
    },
    'a wrapper that the constructor installs': () =>
      class extends plain() {
        override run = wrap(Reflect.get(this, 'run'), transaction);
      },
  };

  describe.each(Object.entries(classes))('%s', (_, makeClass) => {
    it('on a singleton, in request scope, from a factory and in a lazy module', async () => {
      const [Singleton, Scoped, Made, Lazy] = [makeClass(), makeClass(), makeClass(), makeClass()];
      const providers: Provider[] = [
        { provide: 'singleton', useClass: Singleton },
        { provide: 'scoped', useClass: Scoped, scope: Scope.REQUEST },
        { provide: 'made', useFactory: () => new Made() },
      ];
      @Module({ providers: [Lazy] })
      class LazyModule {}
      const { app } = await start({ providers });
      const lazy = await app.get(LazyModuleLoader).load(() => LazyModule);
      for (const instance of [app.get('singleton'), await app.resolve('scoped'), app.get('made'), lazy.get(Lazy)]) {
        await instance.run();
        expect(steps.splice(0)).toEqual(ENCLOSED);
      }
    });
  });

  it.each(['object', 'prototype'])('a wrapper that another module puts on the %s at boot', async (place) => {
    const Service = plain();
    const wrapAtBoot = (service: any) => ({
      onModuleInit() {
        (place === 'object' ? service : Service.prototype).run = wrap(service.run, transaction);
      },
    });
    const { app } = await start({
      providers: [Service, { provide: 'boot', inject: [Service], useFactory: wrapAtBoot }],
    });
    await app.get(Service).run();
    expect(steps).toEqual(ENCLOSED);
  });

  it("a route's decorators, and keeps its guards", async () => {
    const GuardedLate: MethodDecorator = (_, __, descriptor: PropertyDescriptor) => {
      const wrapper = wrap(descriptor.value, transaction);
      descriptor.value = wrapper;
      UseGuards({ canActivate: () => false })({}, 'guarded', { value: wrapper });
      expect(descriptor.value.name).toBe('guarded');
    };
    @Controller()
    class Routes {
      @Get('above')
      @Wrap(transaction)
      @DistributedLock('a')
      async above() {
        body();
      }

      @WrapInNewDescriptor
      @DistributedLock('a')
      @Get('below')
      async below() {
        body();
      }

      @GuardedLate
      @DistributedLock('a')
      @UseGuards({ canActivate: () => true })
      @Get('guarded')
      async guarded() {}
    }
    const { app } = await start({ controllers: [Routes] });
    await app.listen(0, '127.0.0.1');
    const statusOf = async (path: string) => (await fetch(`${await app.getUrl()}/${path}`)).status;
    expect([await statusOf('above'), await statusOf('below'), await statusOf('guarded')]).toEqual([200, 200, 403]);
    expect(steps).toEqual([...ENCLOSED, ...ENCLOSED]);
  });

  it("a job's decorators, which a replica that skips the tick does not run", async () => {
    class Jobs {
      @Cron('0 0 1 1 *', { name: 'job', waitForCompletion: true })
      @Wrap(transaction)
      @DistributedLock('a')
      async run() {
        body();
      }
    }
    const metadata = () => ({ imports: [ScheduleModule.forRoot()], providers: [Jobs] });
    for (const { app } of [await start(metadata(), '/job'), await start(metadata(), '/job')]) {
      await app.get(SchedulerRegistry).getCronJob('job').fireOnTick();
    }
    expect(steps.slice(0, 5)).toEqual(ENCLOSED);
    expect(steps.filter((step) => step === 'begin')).toHaveLength(1);
  });

  it('a wrapper that another module put on a job before the scheduler read it', async () => {
    class Jobs {
      @Cron('0 0 1 1 *', { name: 'job', waitForCompletion: true })
      @DistributedLock('a')
      async run() {
        body();
      }
    }
    const wrapAtBoot = (jobs: any) => ({ onModuleInit: () => void (jobs.run = wrap(jobs.run, transaction)) });
    class Early {}
    const providers = [Jobs, { provide: 'boot', inject: [Jobs], useFactory: wrapAtBoot }];
    const { app } = await start({ imports: [{ module: Early, global: true, providers }, ScheduleModule.forRoot()] });
    await app.get(SchedulerRegistry).getCronJob('job').fireOnTick();
    expect(steps).toEqual(ENCLOSED);
  });

  it('a decorator behind a tracing proxy that calls the bare object', async () => {
    const Service = define(Wrap(transaction));
    const bare = new Service();
    const traced = new Proxy(bare, { get: (_, key) => (key === 'run' ? () => bare.run() : Reflect.get(bare, key)) });
    const { app } = await start({ providers: [{ provide: Service, useValue: traced }] });
    await app.get(Service).run();
    expect(steps).toEqual(ENCLOSED);
  });

  it('a bound method, which may be called without its object', async () => {
    class Subclass extends plain() {
      override run = wrap(Reflect.get(this, 'run').bind(this), transaction);
    }
    const { run } = (await create(Subclass)).instance;
    await run();
    await run.call(new EventTarget());
    expect(steps).toEqual([...ENCLOSED, ...ENCLOSED]);
  });

  it('a decorator that returns a new descriptor, below another lock', async () => {
    class Service {
      @DistributedLock('b')
      @WrapInNewDescriptor
      @DistributedLock('a')
      async run() {
        body();
      }
    }
    await (await create(Service)).instance.run();
    expect(steps).toEqual(['acquired b', ...ENCLOSED, 'released b']);
  });

  it("a wrapper with a lock of its own, which does not become the body's currentLock()", async () => {
    const { instance, locks } = await create(define(Wrap((inner) => locks.withLock('b', () => inner()))));
    await instance.run();
    expect(steps).toEqual(['acquired a', 'acquired b', 'body a', 'released b', 'released a']);
  });

  it('no decorator above it with outermost: false', async () => {
    await (await create(define(Wrap(transaction), { outermost: false }))).instance.run();
    expect(steps).toEqual(['begin', 'acquired a', 'body a', 'released a', 'commit']);
  });

  it("no override: that is the base method's caller", async () => {
    class Subclass extends plain() {
      @Wrap(transaction)
      override run() {
        return super.run();
      }
    }
    await (await create(Subclass)).instance.run();
    expect(steps).toEqual(['begin', 'acquired a', 'body a', 'released a', 'commit']);
  });
});

describe('stacked locks are taken once each, in the written order,', () => {
  it.each([
    [true, true, 'acquired b, acquired a, begin, begin, body a, commit, commit, released a, released b'],
    [true, false, 'acquired b, begin, begin, acquired a, body a, released a, commit, commit, released b'],
    [false, true, 'begin, acquired b, acquired a, begin, body a, commit, released a, released b, commit'],
  ])('with outermost %s above %s', async (upper, lower, expected) => {
    class Service {
      @Wrap(transaction)
      @DistributedLock('b', { outermost: upper })
      @Wrap(transaction)
      @DistributedLock('a', { outermost: lower })
      async run() {
        body();
      }
    }
    await (await create(Service)).instance.run();
    expect(steps.join(', ')).toBe(expected);
  });
});

describe('the body stays locked', () => {
  it('through references that decorators kept', async () => {
    const kept: (() => Promise<void>)[] = [];
    const Keep: MethodDecorator = (_, __, { value }: PropertyDescriptor) => void kept.push(value);
    class Service {
      @Keep
      @Wrap(transaction)
      @Keep
      @DistributedLock('a')
      async run() {
        body();
      }
    }
    const { instance } = await create(Service);
    for (const reference of kept) await reference.call(instance);
    expect(steps).toEqual(['acquired a', 'body a', 'released a', ...ENCLOSED]);
  });

  it('when a wrapper retries', async () => {
    const work = vi.fn(body).mockRejectedValueOnce(new Error('first'));
    const twice: Around = (inner) => inner().catch(() => nextTurn().then(() => inner()));
    await (await create(define(Wrap(twice), {}, work))).instance.run();
    expect([work.mock.calls.length, steps]).toEqual([2, ['acquired a', 'body a', 'released a']]);
  });

  it.each(['body', 'wrapper'])('when a wrapper starts two attempts, with a transaction in the %s', async (place) => {
    class Service {
      @Wrap((inner) => Promise.all([inner(), inner()]))
      @Wrap(place === 'wrapper' ? transaction : (inner) => inner())
      @DistributedLock('a')
      async run() {
        await (place === 'body' ? transaction(body) : body());
      }
    }
    await (await create(Service)).instance.run();
    expect(steps.join(', ')).toBe('acquired a, begin, body a, commit, begin, body a, commit, released a');
  });

  it('when a retry goes around a timeout, which still answers while the first attempt hangs', async () => {
    const finish = gate();
    class Service {
      @Wrap((inner) => inner().catch(() => inner()))
      @Wrap((inner) => Promise.race([inner(), nextTurn().then(() => Promise.reject(new Error('too slow')))]))
      @Wrap(transaction)
      @DistributedLock('a')
      async run() {
        await finish.opened;
      }
    }
    await expect((await create(Service)).instance.run()).rejects.toThrow('too slow');
    finish.open();
    await expect.poll(() => steps.join(', ')).toBe('acquired a, begin, commit, begin, commit, released a');
  });

  it('when a wrapper retries by calling the method from the top', async () => {
    const work = vi.fn(body).mockRejectedValueOnce(new Error('first')).mockRejectedValueOnce(new Error('second'));
    class Service {
      @Wrap((inner) => inner())
      @Wrap((inner) => inner().catch(() => instance.run()))
      @DistributedLock('a')
      async run() {
        return work();
      }
    }
    const { instance } = await create(Service);
    await instance.run();
    expect([work.mock.calls.length, steps]).toEqual([3, ['acquired a', 'body a', 'released a']]);
  });

  it('when a wrapper passes on only some of the names', async () => {
    const { instance } = await create(define(Wrap((inner, names) => inner(names.slice(1)))));
    await instance.run(['a', 'b'] as never);
    expect(steps).toEqual(['acquired a, b', 'body a, b', 'released a, b']);
  });

  it('when a wrapper answers before the body and the commit have ended', async () => {
    const finish = gate();
    class Service {
      @Wrap((inner) => Promise.race([inner(), Promise.reject(new Error('too slow'))]))
      @Wrap(transaction)
      @DistributedLock('a')
      async run() {
        await finish.opened;
        body();
      }
    }
    const { instance, locks } = await create(Service);
    await expect(instance.run()).rejects.toThrow('too slow');
    expect(await locks.tryAcquire('a')).toBeNull();
    finish.open();
    await expect.poll(() => steps).toEqual(ENCLOSED);
  });

  it('when a wrapper calls it after answering', async () => {
    const later = gate();
    const { instance } = await create(define(Wrap((inner) => void later.opened.then(() => inner()))));
    await instance.run();
    later.open();
    await expect.poll(() => steps).toEqual(['acquired a', 'released a', 'acquired a', 'body a', 'released a']);
  });

  it('when a wrapper changes the name', async () => {
    await (await create(define(Wrap((inner, name) => inner(name.toLowerCase()))))).instance.run('A');
    expect(steps).toEqual(['acquired A', 'acquired a', 'body a', 'released a', 'released A']);
  });

  it('when an earlier attempt released the lock', async () => {
    const work = vi.fn<() => unknown>(body).mockImplementationOnce(() => currentLock().release());
    await (
      await create(
        define(
          Wrap((inner) => Promise.all([inner(), inner()])),
          {},
          work,
        ),
      )
    ).instance.run();
    expect(steps).toEqual(['acquired a', 'released a', 'acquired a', 'body a', 'released a']);
  });

  it('or does not start, when the lock was lost while a wrapper waited', async () => {
    const { instance, locks } = await create(define(Wrap((inner) => locks.revoke('a').then(() => inner()))));
    expect(await failureOf(instance.run())).toBeInstanceOf(LockLostError);
    expect(steps).toEqual(['acquired a', 'released a']);
  });

  it('and its transaction does not commit, when the lock was lost while it ran', async () => {
    const work = () => locks.revoke('a').then(() => 'result');
    const { instance, locks } = await create(define(Wrap(transaction), {}, work));
    const error = await failureOf(instance.run());
    expect([error.code, error.result, steps]).toEqual(['LOCK_LOST', 'result', ['acquired a', 'begin', 'released a']]);
  });

  it('for no longer than holdTimeout', async () => {
    const { instance } = await create(define(Wrap(transaction), { holdTimeout: 50 }, () => gate().opened));
    expect(await failureOf(instance.run())).toBeInstanceOf(LockLostError);
  });

  it.each([
    [false, expect.any(LockTimeoutError)],
    [true, 'inner'],
  ])('against its own recursive call, with reentrant: %s', async (reentrant, expected) => {
    const work = vi.fn<() => unknown>(() => 'inner').mockImplementationOnce(() => instance.run().catch((e) => e));
    const { instance } = await create(define(Wrap(transaction), { reentrant, waitTimeout: 200 }, work));
    expect(await instance.run()).toEqual(expected);
  });

  it("against a wrapper's call into another application", async () => {
    const Service = define(
      Wrap((inner, name) => (name ? inner(name) : other.run('a'))),
      { waitTimeout: 200 },
    );
    const serviceOfNewApp = async () => (await start({ providers: [Service] }, '/both')).app.get(Service);
    const [one, other] = [await serviceOfNewApp(), await serviceOfNewApp()];
    expect(await failureOf(one.run())).toBeInstanceOf(LockTimeoutError);
  });
});

describe('around an Observable', () => {
  async function collect(around: Around, source: () => Observable<unknown>) {
    let signal!: AbortSignal;
    @Injectable()
    class Feed {
      @Wrap(around)
      @DistributedLock('a')
      stream(): Observable<unknown> {
        ({ signal } = currentLock());
        return source();
      }
    }
    const values = await lastValueFrom((await create(Feed)).instance.stream().pipe(toArray()));
    await expect.poll(() => steps.filter((step) => step.endsWith(' a'))).toEqual(['acquired a', 'released a']);
    return { values, isAborted: signal?.aborted };
  }

  it('subscribes to what an async wrapper resolves with', async () => {
    expect(await collect(transaction, () => of(1, 2))).toEqual({ values: [1, 2], isAborted: false });
  });

  it('subscribes to what an async wrapper below the lock resolves with', async () => {
    class Feed {
      @DistributedLock('a')
      @Wrap(transaction)
      stream(): Observable<unknown> {
        return defer(async () => body());
      }
    }
    await lastValueFrom((await create(Feed)).instance.stream());
    expect(steps).toEqual(['acquired a', 'begin', 'commit', 'body a', 'released a']);
  });

  it('runs one subscription at a time, when a value makes the wrapper subscribe again', async () => {
    const again: Around = (inner) => inner().pipe(mergeMap(() => inner()));
    const source = () =>
      concat(of(1), defer(() => transaction(() => steps.push('body')) as Promise<void>).pipe(ignoreElements()));
    await collect(again, source);
    expect(steps.join(', ')).toBe('acquired a, begin, body, commit, begin, body, commit, released a');
  });

  it("emits a cache's plain value", async () => {
    expect(
      (
        await collect(
          () => [1],
          () => NEVER,
        )
      ).values,
    ).toEqual([[1]]);
  });

  it('fails for those who share it, when the subscriber that holds the lock leaves', async () => {
    let sharing!: Promise<unknown>;
    const shareWithAnother: Around = (inner) => {
      const shared = inner().pipe(shareReplay());
      sharing = failureOf(lastValueFrom(shared));
      return shared;
    };
    class Feed {
      @Wrap(shareWithAnother)
      @DistributedLock('a')
      stream(): Observable<number> {
        return NEVER.pipe(startWith(1));
      }
    }
    await firstValueFrom((await create(Feed)).instance.stream());
    expect(await sharing).toBeInstanceOf(LockLostError);
  });

  it('retries under the same lock', async () => {
    const source = vi.fn(() => of(2)).mockReturnValueOnce(defer(() => Promise.reject(new Error('first'))));
    expect(await collect((inner) => inner().pipe(retry(1)), source)).toEqual({ values: [2], isAborted: false });
  });

  it.each<[string, Around, Observable<number>]>([
    ['takes one value', (inner) => inner().pipe(take(1)), of(1, 2)],
    [
      'falls back',
      (inner) =>
        inner().pipe(
          timeout(20),
          catchError(() => of(1)),
        ),
      NEVER,
    ],
  ])('gives the answer of a wrapper that %s, and tells the source that it was left', async (_, around, source) => {
    expect(await collect(around, () => source)).toEqual({ values: [1], isAborted: true });
  });
});

it('leaves a spy usable that a test put on the method before the boot', async () => {
  const Service = plain();
  const service = new Service();
  vi.spyOn(service, 'run');
  await start({ providers: [{ provide: Service, useValue: service }] });
  await service.run();
  expect(Reflect.get(service, 'run')).toHaveBeenCalledOnce();
  expect(steps).toEqual(['acquired a', 'body a', 'released a']);
});
