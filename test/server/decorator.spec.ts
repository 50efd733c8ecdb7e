import { setTimeout as sleep } from 'node:timers/promises';
import {
  Controller,
  Get,
  Inject,
  Injectable,
  Module,
  Param,
  ParseIntPipe,
  Scope,
  SetMetadata,
  UseGuards,
} from '@nestjs/common';
import { LazyModuleLoader, ModuleRef } from '@nestjs/core';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { currentLock, DistributedLock, LockLostError, lockName, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import {
  defer,
  firstValueFrom,
  lastValueFrom,
  map,
  mergeMap,
  Observable,
  of,
  range,
  Subject,
  tap,
  toArray,
} from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { aborted, failureOf, gate, proxyTo, startApp, useZookeeper } from '../support/fixtures';

const zookeeper = useZookeeper();
const start = (metadata: Parameters<typeof startApp>[1]) => startApp({ connect: zookeeper().connect }, metadata);

@Injectable()
class Worker {
  prefix = 'job';

  @DistributedLock(function (this: Worker, id: number) {
    return `${this.prefix}:${id}`;
  })
  async work(_id: number) {
    return currentLock().name;
  }
}

describe('over HTTP', () => {
  const deny = { canActivate: () => false };

  @Controller()
  class Routes {
    constructor(private readonly locks: ZookeeperLockService) {}

    @Get('outer/:id')
    @DistributedLock((id: string) => `secret:${id}`, { waitTimeout: 20 })
    async outer(@Param('id') id: string) {
      return { id, lock: currentLock().name };
    }

    @Get('integer/:id')
    @DistributedLock((id: number) => id)
    async integer(@Param('id', ParseIntPipe) _id: number) {
      return currentLock().name;
    }

    @Get('missing')
    @DistributedLock((id?: string) => lockName`order:${id}`)
    async missing(@Param('id') _id?: string) {}

    @DistributedLock('inner')
    @Get('inner')
    async inner() {
      return currentLock().name;
    }

    @DistributedLock('guarded')
    @UseGuards(deny)
    @Get('guarded')
    async guarded() {}

    @Get('lost')
    @DistributedLock('secret')
    async lost() {
      await this.locks.revoke('secret');
      return 'secret result';
    }

    @Get('stream')
    @DistributedLock('stream')
    stream(): Observable<string> {
      return of(currentLock().name);
    }
  }

  async function serve() {
    const proxy = await proxyTo(zookeeper());
    const { app, locks } = await startApp({ connect: proxy.connect }, { controllers: [Routes] });
    await app.listen(0, '127.0.0.1');
    const url = await app.getUrl();
    const get = async (path: string) => {
      const response = await fetch(url + path);
      return [response.status, await response.text()] as const;
    };
    return { get, locks, proxy };
  }

  it('works in either order with route decorators and guards', async () => {
    const { get } = await serve();
    expect(await get('/outer/7')).toEqual([200, '{"id":"7","lock":"secret:7"}']);
    expect(await get('/inner')).toEqual([200, 'inner']);
    expect(await get('/stream')).toEqual([200, 'stream']);
    expect((await get('/guarded'))[0]).toBe(403);
  });

  it('takes an integer as a name, and refuses a name with a missing part', async () => {
    const { get } = await serve();
    expect(await get('/integer/007')).toEqual([200, '7']);
    expect(await get('/missing')).toEqual([400, expect.stringContaining('INVALID_LOCK_NAME')]);
  });

  it('answers with the right status and code, and no name, host or path', async () => {
    const { get, locks, proxy } = await serve();
    await locks.acquire('secret:7');
    const replies = [await get('/outer/7'), await get(`/outer/${'x'.repeat(600)}`), await get('/lost')];
    proxy.blackHole();
    replies.push(await get('/outer/8'));
    proxy.heal();
    expect(replies.map(([status, body]) => [status, JSON.parse(body).code])).toEqual([
      [409, 'LOCK_TIMEOUT'],
      [400, 'INVALID_LOCK_NAME'],
      [503, 'LOCK_LOST'],
      [503, 'LOCK_UNAVAILABLE'],
    ]);
    expect(replies.join()).not.toMatch(/secret|127\.0|\/locks|xxx/);
  });
});

describe('on providers', () => {
  class Subclass extends Worker {}
  const create = () => new Worker();

  describe.each([
    ['a class', { useClass: Worker }],
    ['a subclass', { useClass: Subclass }],
    [
      'a value',
      {
        get useValue() {
          return create();
        },
      },
    ],
    ['a factory', { useFactory: create }],
    ['a request-scoped class', { useClass: Worker, scope: Scope.REQUEST }],
    ['a transient class', { useClass: Worker, scope: Scope.TRANSIENT }],
    ['a request-scoped factory', { useFactory: create, scope: Scope.REQUEST }],
    ['a transient factory', { useFactory: create, scope: Scope.TRANSIENT }],
    ['a slow factory', { useFactory: () => sleep(50).then(create) }],
  ])('locks %s', (_, provider) => {
    @Injectable()
    class Consumer {
      constructor(@Inject('worker') readonly worker: Worker) {}
    }
    const providers = () => [{ provide: 'worker', ...provider }, Consumer];

    it('in the application, and in a module that is loaded lazily', async () => {
      @Module({ providers: providers() })
      class Lazy {}
      const { app } = await start({ providers: providers() });
      for (const context of [app, await app.get(LazyModuleLoader).load(() => Lazy)]) {
        const resolve = <T>(token: any) => (context as typeof app).resolve<T>(token);
        expect(await (await resolve<Worker>('worker')).work(1)).toBe('job:1');
        expect(await (await resolve<Consumer>(Consumer)).worker.work(2)).toBe('job:2');
      }
    });

    it('in a module that is initialised before ours', async () => {
      @Module({ providers: providers() })
      class Early {
        constructor(@Inject(ModuleRef) readonly ref: ModuleRef) {}
        async onModuleInit() {
          expect(await (await this.ref.resolve(Consumer)).worker.work(1)).toBe('job:1');
        }
      }
      const { events } = await start({ imports: [{ module: Early, global: true }] });
      expect(events.filter(({ type }) => type === 'acquired')).toHaveLength(1);
    });
  });

  it('uses the service of its own application', async () => {
    const [one, two] = [await start({ providers: [Worker] }), await start({ providers: [Worker] })];
    await one.app.get(Worker).work(1);
    expect([one, two].map(({ events }) => events.some(({ type }) => type === 'acquired'))).toEqual([true, false]);
  });

  it('can be called from onModuleInit', async () => {
    @Injectable()
    class Migration {
      ranUnder?: string;
      @DistributedLock('migrate')
      async onModuleInit() {
        this.ranUnder = currentLock().name;
      }
    }
    expect((await start({ providers: [Migration] })).app.get(Migration).ranUnder).toBe('migrate');
  });

  it('never runs unlocked', async () => {
    await expect(new Worker().work(1)).rejects.toThrow('Worker.work has @DistributedLock, but no lock service');
    await expect(Test.createTestingModule({ providers: [Worker] }).compile()).rejects.toThrow('forRoot()');
  });

  it('keeps the name and the metadata of the method', () => {
    class Example {
      @DistributedLock('a')
      @SetMetadata('role', 'admin')
      async method(this: void) {}
    }
    const { method } = Example.prototype;
    expect([method.name, Reflect.getMetadata('role', method)]).toEqual(['method', 'admin']);
  });

  it('checks a fixed name and the options when the class is defined', () => {
    expect(() => DistributedLock('')).toThrow('it is empty');
    expect(() => DistributedLock('a', { shared: true, permits: 2 })).toThrow('contradict');
    expect(() => DistributedLock('a', { signal: AbortSignal.abort() } as never)).toThrow('expected a function');
  });
});

it('refuses a generator when its class is defined', () => {
  const generators = [function* () {}, async function* () {}];
  for (const value of [...generators, new Proxy(generators[1]!, {})]) {
    expect(() => DistributedLock('a')(Worker.prototype, 'rows', { value } as never)).toThrow(
      'Worker.rows is a generator',
    );
  }
});

describe('an override', () => {
  const YEARLY = '0 0 1 1 *';
  const startJobs = (provider: new () => object) =>
    start({ imports: [ScheduleModule.forRoot()], providers: [provider] });

  class Base {
    @DistributedLock('read', { shared: true })
    async read() {}

    @DistributedLock('permit', { permits: 2 })
    async permit() {}

    @Cron(YEARLY)
    @DistributedLock('job', { oncePerTick: true, catchUp: true })
    async job() {}
  }

  it("is not held to its base method's options at boot", async () => {
    class Subclass extends Base {
      @Cron(YEARLY)
      @DistributedLock('write')
      override async read() {}

      @Cron(YEARLY)
      override async permit() {}

      override async job() {}
    }
    await expect(startJobs(Subclass)).resolves.toBeDefined();
  });

  it('runs each tick once if it is scheduled and calls a locked super', async () => {
    const run = vi.fn();
    class Report {
      @DistributedLock('report')
      async run() {
        run();
      }
    }
    class Scheduled extends Report {
      @Cron(YEARLY, { name: 'report', waitForCompletion: true })
      override run() {
        return super.run();
      }
    }
    for (const { app } of [await startJobs(Scheduled), await startJobs(Scheduled)]) {
      await app.get(SchedulerRegistry).getCronJob('report').fireOnTick();
    }
    expect(run).toHaveBeenCalledOnce();
  });
});

describe('with a signal function', () => {
  class Cancellable {
    runs = 0;

    @DistributedLock('cancel', { signal: (signal) => signal })
    async promise(_signal: unknown, work?: Promise<void>) {
      this.runs++;
      await work;
      return currentLock().signal.aborted;
    }

    @DistributedLock('cancel', { signal: (signal) => signal })
    observable(_signal: unknown, work?: Promise<void>): Observable<boolean> {
      this.runs++;
      return defer(async () => work).pipe(map(() => currentLock().signal.aborted));
    }
  }

  it.each(['promise', 'observable'] as const)('cancels the wait, and only the wait, of a(n) %s', async (kind) => {
    const { app } = await start({ providers: [Cancellable] });
    const service = app.get(Cancellable);
    const call = (signal: unknown, work?: Promise<void>) => lastValueFrom(defer(() => service[kind](signal, work)));
    const [controller, finish] = [new AbortController(), gate()];
    const holding = call(controller.signal, finish.opened);
    const waiting = failureOf(call(controller.signal));
    await expect.poll(() => service.runs).toBe(1);
    controller.abort('hung up');
    expect([await waiting, await failureOf(call(controller.signal))]).toEqual(['hung up', 'hung up']);
    finish.open();
    expect([await holding, await call(undefined), service.runs]).toEqual([false, false, 2]);
    await expect(call(controller)).rejects.toThrow(`The signal function of Cancellable.${kind} must return`);
  });
});

describe('on Observables', () => {
  @Injectable()
  class Feed {
    source = new Subject<number>();
    signal?: AbortSignal;

    @DistributedLock('feed')
    stream(): Observable<number> {
      this.signal = currentLock().signal;
      return this.source;
    }

    @DistributedLock('feed')
    relay(source: Observable<number>): Observable<number> {
      return source;
    }

    @DistributedLock('feed')
    undeclared() {
      return this.source;
    }

    @DistributedLock('feed')
    async promised(): Promise<Observable<number>> {
      return this.source;
    }
  }

  async function subscribe() {
    const { app, locks } = await start({ providers: [Feed] });
    const feed = app.get(Feed);
    const stream = feed.stream();
    const holders = async () => (await locks.inspect('feed')).holders.length;
    expect(await holders()).toBe(0);
    const outcome = lastValueFrom(stream.pipe(toArray())).catch((error) => error);
    await expect.poll(() => feed.source.observed).toBe(true);
    expect(await holders()).toBe(1);
    return { feed, locks, outcome, holders };
  }

  it('holds from subscription to completion', async () => {
    const { feed, outcome, holders } = await subscribe();
    feed.source.next(1);
    feed.source.next(2);
    feed.source.complete();
    expect([await outcome, await holders(), feed.signal!.aborted]).toEqual([[1, 2], 0, false]);
  });

  it('releases on an error', async () => {
    const { feed, outcome, holders } = await subscribe();
    feed.source.error('own');
    expect([await outcome, await holders()]).toEqual(['own', 0]);
  });

  it('ends with LockLostError on a loss', async () => {
    const { feed, locks, outcome } = await subscribe();
    await locks.revoke('feed');
    await aborted(feed.signal!);
    expect(await outcome).toBeInstanceOf(LockLostError);
    expect(feed.source.observed).toBe(false);
  });

  it('releases, or stops waiting, on unsubscribe', async () => {
    const { app, locks, events } = await start({ providers: [Feed] });
    const feed = app.get(Feed);
    const [holding, waiting] = [feed.stream().subscribe(), feed.stream().subscribe()];
    await expect.poll(() => feed.source.observed).toBe(true);
    waiting.unsubscribe();
    holding.unsubscribe();
    expect(feed.signal!.reason).toBeInstanceOf(LockLostError);
    await locks.acquire('feed');
    expect(feed.source.observed).toBe(false);
    expect(events.filter(({ type }) => type === 'acquired')).toHaveLength(2);
  });

  it('unsubscribes from a source that released its lock early', async () => {
    const { app, locks } = await start({ providers: [Feed] });
    const feed = app.get(Feed);
    const early = defer(() => currentLock().release()).pipe(mergeMap(() => feed.source));
    const subscription = feed.relay(early).subscribe();
    await expect.poll(() => feed.source.observed).toBe(true);
    expect(await locks.tryAcquire('feed')).not.toBeNull();
    subscription.unsubscribe();
    expect(feed.source.observed).toBe(false);
  });

  it('stops a synchronous source when the subscriber leaves', async () => {
    const feed = (await start({ providers: [Feed] })).app.get(Feed);
    let steps = 0;
    await firstValueFrom(feed.relay(range(1000).pipe(tap(() => steps++))));
    expect(steps).toBe(1);
  });

  it("keeps its lock out of the subscriber's context", async () => {
    const { app, locks } = await start({ providers: [Feed] });
    const stream = app.get(Feed).relay(of(1));
    expect(await locks.withLock('order', () => lastValueFrom(stream.pipe(map(() => currentLock().name))))).toBe(
      'order',
    );
  });

  it('says what to add to an undeclared one', async () => {
    const feed = (await start({ providers: [Feed] })).app.get(Feed);
    for (const call of [feed.undeclared() as unknown as Promise<unknown>, feed.promised()].map(failureOf)) {
      expect((await call).message).toContain('Declare the method as returning Observable');
    }
  });
});
