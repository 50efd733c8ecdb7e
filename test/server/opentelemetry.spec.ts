import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, type ModuleMetadata } from '@nestjs/common';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { context, metrics, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { type DataPoint, type Histogram, MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { DistributedLock, LockTimeoutError, ZookeeperLockModule, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { ZookeeperLockTelemetryModule } from 'nestjs-zookeeper-lock/opentelemetry';
import { defer, lastValueFrom, Observable } from 'rxjs';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { type Ensemble, startZookeeper } from '../../scripts/zookeeper/launcher';
import { startProxy } from '../../scripts/zookeeper/proxy';
import { failureOf, startApp as startPlainApp } from '../support/fixtures';

class OnDemandReader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

let zookeeper: Ensemble;
let exporter: InMemorySpanExporter;
let reader: OnDemandReader;

async function startApp(connect = zookeeper.connect, { imports = [], providers }: ModuleMetadata = {}) {
  const app = await Test.createTestingModule({
    imports: [
      ZookeeperLockModule.forRoot({ connect, sessionTimeout: 3_000 }),
      ZookeeperLockTelemetryModule,
      ...imports,
    ],
    providers,
  }).compile();
  app.useLogger(false);
  await app.init();
  onTestFinished(() => app.close());
  return app.get(ZookeeperLockService);
}

function inSpan<T>(name: string, work: () => Promise<T>) {
  return trace.getTracer('test').startActiveSpan(name, (span) => work().finally(() => span.end()));
}

const spansNamed = (name: string) => exporter.getFinishedSpans().filter((span) => span.name === name);
const milliseconds = ([seconds, nanoseconds]: [number, number]) => seconds * 1e3 + nanoseconds / 1e6;

function childrenOf(name: string) {
  const { spanId } = spansNamed(name)[0]!.spanContext();
  return exporter.getFinishedSpans().filter((span) => span.parentSpanContext?.spanId === spanId);
}

async function points<Value = number>(name: string) {
  const all = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
  const dataPoints = (all.find(({ descriptor }) => descriptor.name === name)?.dataPoints ?? []) as DataPoint<Value>[];
  return dataPoints.map(({ attributes, value }) => ({ attributes, value }));
}

const valueOf = async (name: string) => (await points(name))[0]?.value;

describe('the telemetry module', () => {
  beforeAll(async () => {
    zookeeper = await startZookeeper();
  });
  afterAll(() => zookeeper.stop());

  beforeEach(() => {
    exporter = new InMemorySpanExporter();
    reader = new OnDemandReader();
    context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
    trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
    metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  });
  afterEach(() => {
    for (const api of [context, trace, metrics]) api.disable();
  });

  it("puts each caller's wait and hold under its own span, also when the lock is handed on", async () => {
    const locks = await startApp();
    const callers = ['first', 'second', 'third'];

    await Promise.all(callers.map((caller) => inSpan(caller, () => locks.withLock('stock', () => sleep(100)))));

    for (const [position, caller] of callers.entries()) {
      const children = childrenOf(caller);
      expect(children.map(({ name, attributes }) => [name, attributes])).toEqual([
        ['lock.wait', { 'lock.name': 'stock', 'lock.outcome': 'acquired' }],
        ['lock.hold', { 'lock.name': 'stock' }],
      ]);
      const [wait, hold] = children;
      const parent = spansNamed(caller)[0]!;
      expect(milliseconds(wait!.duration)).toBeGreaterThan(position * 90);
      expect(milliseconds(hold!.duration)).toBeGreaterThan(90);
      expect(milliseconds(wait!.duration) + milliseconds(hold!.duration)).toBeLessThan(milliseconds(parent.duration));
      expect(Math.abs(milliseconds(hold!.startTime) - milliseconds(wait!.endTime))).toBeLessThan(50);
      expect(Math.abs(milliseconds(wait!.startTime) - milliseconds(parent.startTime))).toBeLessThan(50);
    }
  });

  it("puts a handler's own spans under its hold, and a nested lock too", async () => {
    const query = (name: string) => inSpan(name, () => sleep(1));
    @Injectable()
    class Stock {
      @DistributedLock('stock', { holdTimeout: '1m' })
      async count() {
        await sleep(1);
        await locks.withLock('shelf', () => query('nested'));
        await query('method');
      }

      @DistributedLock('stock')
      watch(): Observable<unknown> {
        return defer(() => query('observable'));
      }
    }
    const metadata = { imports: [ZookeeperLockTelemetryModule], providers: [Stock] };
    const { app, locks } = await startPlainApp({ connect: zookeeper.connect }, metadata);

    await Promise.all([
      inSpan('first', () =>
        app
          .get(Stock)
          .count()
          .then(() => query('afterwards')),
      ),
      inSpan('second', () => lastValueFrom(app.get(Stock).watch())),
    ]);

    const spans = exporter.getFinishedSpans();
    const pathTo = (span?: (typeof spans)[number]): string[] =>
      span
        ? [...pathTo(spans.find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId)), span.name]
        : [];
    expect(['method', 'nested', 'afterwards', 'observable'].map((name) => pathTo(spansNamed(name)[0]))).toEqual([
      ['first', 'lock.hold', 'method'],
      ['first', 'lock.hold', 'lock.hold', 'nested'],
      ['first', 'afterwards'],
      ['second', 'lock.hold', 'observable'],
    ]);
  });

  it('ends the span of a handler that hangs at its holdTimeout, as an error', async () => {
    const locks = await startApp();
    await failureOf(inSpan('hung', () => locks.withLock('stock', () => new Promise(() => {}), { holdTimeout: 50 })));
    expect(childrenOf('hung')[1]).toMatchObject({ name: 'lock.hold', status: { code: SpanStatusCode.ERROR } });
  });

  it.each(['onStart', 'onEnd'])('locks and releases though a span processor throws in %s', async (hook) => {
    const broken = Object.assign(new SimpleSpanProcessor(exporter), { [hook]: () => JSON.parse('{') });
    trace.disable();
    trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [broken] }));
    const locks = await startApp();
    expect(await locks.withLock('stock', () => 'ran')).toBe('ran');
    expect(await locks.list()).toEqual([]);
  });

  it('records waits that end as cancelled or unavailable', async () => {
    const proxy = await startProxy(zookeeper.servers[0]!.port);
    onTestFinished(() => proxy.close());
    const locks = await startApp(`127.0.0.1:${proxy.port}`);
    proxy.refuse();

    await failureOf(inSpan('left', () => locks.acquire('stock', { signal: AbortSignal.timeout(50) })));
    await failureOf(inSpan('cut off', () => locks.acquire('stock', { waitTimeout: 50 })));

    expect([...childrenOf('left'), ...childrenOf('cut off')]).toMatchObject([
      { name: 'lock.wait', attributes: { 'lock.outcome': 'cancelled' }, status: { code: SpanStatusCode.UNSET } },
      { name: 'lock.wait', attributes: { 'lock.outcome': 'unavailable' }, status: { code: SpanStatusCode.ERROR } },
    ]);
    expect(await points('lock.wait.duration')).toMatchObject([
      { attributes: { 'lock.outcome': 'cancelled' }, value: { count: 1 } },
      { attributes: { 'lock.outcome': 'unavailable' }, value: { count: 1 } },
    ]);
  });

  it('gives the age of the oldest hold, in seconds', async () => {
    const locks = await startApp();
    expect(await valueOf('lock.hold.oldest')).toBe(0);
    const old = await locks.acquire('old');
    await sleep(300);
    const askedAt = performance.now();
    const young = await locks.acquire('young');
    expect(await valueOf('lock.hold.oldest')).toBeGreaterThan(0.29);
    await old.release();
    expect(await valueOf('lock.hold.oldest')).toBeLessThan((performance.now() - askedAt) / 1000);
    await young.release();
    expect(await valueOf('lock.hold.oldest')).toBe(0);
  });

  it('records a wait that timed out, in seconds', async () => {
    const locks = await startApp();
    await using _held = await locks.acquire('stock');

    await expect(inSpan('late', () => locks.acquire('stock', { waitTimeout: 200 }))).rejects.toThrow(LockTimeoutError);

    expect(childrenOf('late')).toMatchObject([{ name: 'lock.wait', attributes: { 'lock.outcome': 'timedOut' } }]);
    const waits = await points<Histogram>('lock.wait.duration');
    const { value } = waits.find(({ attributes }) => attributes['lock.outcome'] === 'timedOut')!;
    expect(value.count).toBe(1);
    expect(value.sum).toBeGreaterThan(0.19);
    expect(value.sum).toBeLessThan(10);
  });

  it('keeps one series however many names there are', async () => {
    const locks = await startApp();

    const held = await Promise.all(Array.from({ length: 50 }, (_, id) => locks.acquire(`order:${id}`)));
    expect(await points('lock.held')).toEqual([{ attributes: {}, value: 50 }]);
    await Promise.all(held.map((lock) => lock.release()));

    const fifty = expect.objectContaining({ count: 50 });
    expect(await points('lock.held')).toEqual([{ attributes: {}, value: 0 }]);
    expect(await points('lock.hold.duration')).toEqual([{ attributes: {}, value: fifty }]);
    expect(await points('lock.wait.duration')).toEqual([{ attributes: { 'lock.outcome': 'acquired' }, value: fifty }]);
  });

  it('reports a loss outside the trace that opened the connection, and follows the connection', async () => {
    const proxy = await startProxy(zookeeper.servers[0]!.port);
    onTestFinished(() => proxy.close());
    const locks = await inSpan('boot', () => startApp(`127.0.0.1:${proxy.port}`));
    await using held = await locks.acquire('stock');
    expect([await valueOf('lock.connected'), await valueOf('lock.lost')]).toEqual([1, 0]);

    proxy.refuse();
    await expect.poll(() => held.signal.aborted).toBe(true);

    expect([await valueOf('lock.connected'), await valueOf('lock.lost')]).toEqual([0, 1]);
    expect(spansNamed('lock.lost')).toMatchObject([
      { attributes: { 'lock.name': 'stock' }, status: { code: SpanStatusCode.ERROR }, parentSpanContext: undefined },
    ]);

    proxy.heal();
    await expect.poll(() => valueOf('lock.connected')).toBe(1);
    const changes = await points('lock.connection.changes');
    expect(changes.map(({ attributes }) => attributes)).toContainEqual({ 'lock.connection.state': 'disconnected' });
  });

  it('counts the ticks that another replica ran', async () => {
    @Injectable()
    class Job {
      @Cron('* * * * * *')
      @DistributedLock('job')
      async run() {}
    }
    const startReplica = () => startApp(zookeeper.connect, { imports: [ScheduleModule.forRoot()], providers: [Job] });

    await Promise.all([startReplica(), startReplica()]);

    await expect
      .poll(() => points('lock.ticks.skipped'))
      .toContainEqual({ attributes: { 'lock.skip.reason': 'alreadyRun' }, value: expect.any(Number) });
  });

  it("gives a job's last success on a replica that did not run it", async () => {
    @Injectable()
    class Job {
      @Cron('0 0 1 1 *', { name: 'yearly' })
      @DistributedLock('books')
      async run() {}
    }
    const metadata = { imports: [ScheduleModule.forRoot()], providers: [Job] };
    await startApp(zookeeper.connect, metadata);
    expect(await points('lock.job.last_success')).toEqual([]);

    const runner = await startPlainApp({ connect: zookeeper.connect }, metadata);
    await runner.app.get(SchedulerRegistry).getCronJob('yearly').fireOnTick();

    await expect.poll(() => points('lock.job.last_success')).toHaveLength(1);
    const [{ endedAt }] = (await runner.locks.jobs()).flatMap((job) => (job.job === 'yearly' ? job.lastSuccess! : []));
    expect(await points('lock.job.last_success')).toEqual([
      { attributes: { 'lock.job': 'yearly', 'lock.name': 'books' }, value: +endedAt! / 1000 },
    ]);
  });

  it('counts runs by their outcome', async () => {
    @Injectable()
    class Job {
      @Cron('* * * * * *')
      @DistributedLock('failing')
      async run() {
        throw new Error('no paper');
      }
    }
    await startApp(zookeeper.connect, { imports: [ScheduleModule.forRoot()], providers: [Job] });

    await expect
      .poll(async () =>
        (await points('lock.ticks.runs')).map(({ attributes, value }) => [attributes['lock.outcome'], value > 0]),
      )
      .toEqual([
        ['succeeded', false],
        ['failed', true],
        ['interrupted', false],
      ]);
  });
});

describe('optional peers', () => {
  const OPTIONAL = /^@opentelemetry\/api|^@nestjs\/(terminus|schedule)/;

  function peersLoadedBy(entry: string) {
    const script = `require('${entry}'); JSON.stringify(Object.keys(require.cache))`;
    const files = JSON.parse(execFileSync(process.execPath, ['-p', script], { encoding: 'utf8' })) as string[];
    return [...new Set(files.flatMap((file) => OPTIONAL.exec(file.split('node_modules/').at(-1)!)?.[0] ?? []))];
  }

  it.each([
    ['nestjs-zookeeper-lock', []],
    ['nestjs-zookeeper-lock/testing', []],
    ['nestjs-zookeeper-lock/terminus', ['@nestjs/terminus']],
    ['nestjs-zookeeper-lock/opentelemetry', ['@opentelemetry/api']],
  ])('%s loads %j', (entry, peers) => {
    expect(peersLoadedBy(entry)).toEqual(peers);
  });
});
