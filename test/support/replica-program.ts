// A Nest application in a process of its own, which runs the functions that a test sends it.
import 'reflect-metadata';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cron, Interval, ScheduleModule } from '@nestjs/schedule';
import {
  currentLock,
  DistributedLock,
  type DistributedLockOptions,
  ZookeeperLockModule,
  type ZookeeperLockModuleOptions,
  ZookeeperLockService,
} from 'nestjs-zookeeper-lock';
import { block } from './block';

export interface ReplicaOptions extends ZookeeperLockModuleOptions {
  clockSkew?: number;
  job?: {
    cron?: string;
    interval?: number;
    lasts: number;
    logFile: string;
    options?: DistributedLockOptions;
    /** Provides the job once for each, locking `['job', tenant]`. */
    tenants?: string[];
  };
}

const { clockSkew = 0, job, ...options } = JSON.parse(process.env.REPLICA_OPTIONS!) as ReplicaOptions;
const now = () => Number(process.hrtime.bigint()) / 1e6;

const RealDate = Date;
globalThis.Date = new Proxy(RealDate, {
  construct: (_, args) => Reflect.construct(RealDate, args.length > 0 ? args : [Date.now()]),
  get: (_, key) => (key === 'now' ? () => RealDate.now() + clockSkew : Reflect.get(RealDate, key)),
});

/** Notes when the scheduler fired, which may be long before the method gets its lock. */
const PassFiringTime: MethodDecorator = (_target, _key, descriptor: PropertyDescriptor) => {
  const method = descriptor.value;
  descriptor.value = function (this: unknown) {
    return method.call(this, Date.now());
  };
};

/** The released build knows no such option, and leaves the lock where it is written. */
const innermost = 'jobs' in ZookeeperLockService.prototype ? { outermost: false } : {};

@Injectable()
class Jobs {
  tenant?: string;

  @(job?.interval ? Interval(job.interval) : Cron(job?.cron ?? '* * * * *'))
  @PassFiringTime
  @DistributedLock(
    function (this: Jobs) {
      return this.tenant ? ['job', this.tenant] : 'job';
    },
    { ...innermost, ...job?.options },
  )
  async run(firedAt: number) {
    const about = { firedAt, tick: currentLock().tick?.getTime(), tenant: this.tenant, pid: process.pid };
    const log = (what: string) => appendFileSync(job!.logFile, `${JSON.stringify({ what, at: now(), ...about })}\n`);
    log('start');
    await sleep(job!.lasts);
    log('end');
  }
}

const tenantJobs = job?.tenants?.map((tenant) => ({
  provide: tenant,
  useFactory: () => Object.assign(new Jobs(), { tenant }),
}));

@Module({
  imports: [ScheduleModule.forRoot(), ZookeeperLockModule.forRoot(options)],
  providers: tenantJobs ?? (job ? [Jobs] : []),
})
class ReplicaModule {}

async function start() {
  const app = await NestFactory.createApplicationContext(ReplicaModule, { logger: false });
  app.enableShutdownHooks();
  return {
    app,
    locks: app.get(ZookeeperLockService),
    now,
    sleep,
    read: (file: string) => readFileSync(file, 'utf8'),
    write: (file: string, text: string) => writeFileSync(file, text),
    append: (file: string, text: string) => appendFileSync(file, text),
    block,
    note: (note: unknown) => void process.send!({ note }),
    /** For what one function leaves to the next. */
    state: {} as Record<string, any>,
  };
}

export type ReplicaContext = Awaited<ReturnType<typeof start>>;

void start().then((context) => {
  process.on('message', ({ id, source, argument }: { id: number; source: string; argument: unknown }) => {
    // oxlint-disable-next-line no-eval -- the source is a function of the test that started this process
    const run = async () => (0, eval)(`(${source})`)(context, argument);
    run().then(
      (result) => process.connected && process.send!({ id, result }),
      (error) => process.connected && process.send!({ id, error: `${error.name}: ${error.message}` }),
    );
  });
  process.send!({ id: 0 });
});
