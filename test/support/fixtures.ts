// Servers, proxies and applications for a spec. Each is cleaned up when its test, or its file, ends.
import 'reflect-metadata';
import type { LoggerService, ModuleMetadata } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  type LockEvent,
  ZookeeperLockModule,
  type ZookeeperLockModuleOptions,
  ZookeeperLockService,
} from 'nestjs-zookeeper-lock';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { type Ensemble, type LaunchOptions, startZookeeper } from '../../scripts/zookeeper/launcher';
import { startProxy } from '../../scripts/zookeeper/proxy';

export { aborted, failureOf, gate, times } from './promises';

export function useZookeeper(options?: LaunchOptions) {
  let ensemble: Ensemble;
  beforeAll(async () => void (ensemble = await startZookeeper(options)));
  afterAll(() => ensemble?.stop());
  return () => ensemble;
}

export async function proxyTo(ensemble: Ensemble) {
  const proxy = await startProxy(ensemble.servers[0]!.port);
  onTestFinished(() => proxy.close());
  return Object.assign(proxy, { connect: `127.0.0.1:${proxy.port}` });
}

export function startApp(options: ZookeeperLockModuleOptions, metadata: ModuleMetadata = {}) {
  const locking = ZookeeperLockModule.forRoot({ shutdownTimeout: 0, ...options });
  return startModule({ ...metadata, imports: [...(metadata.imports ?? []), locking] });
}

export async function startModule(metadata: ModuleMetadata) {
  const logs: string[] = [];
  const record = (level: string) => (message: unknown) => void logs.push(`${level} ${String(message)}`);
  const logger: LoggerService = Object.fromEntries(
    ['log', 'warn', 'error', 'debug'].map((level) => [level, record(level)]),
  ) as never;
  const module = await Test.createTestingModule(metadata).setLogger(logger).compile();
  const app = module.createNestApplication({ logger });
  onTestFinished(() => app.close().catch(() => {}));
  const locks = app.get(ZookeeperLockService);
  const events: LockEvent[] = [];
  locks.events$.subscribe((event) => events.push(event));
  await app.init();
  const states = () => events.flatMap((event) => (event.type === 'connection' ? [event.state] : []));
  return { app, locks, logs, events, states };
}

export async function expectNothingLeft(ensemble: Ensemble) {
  await expect.poll(() => ensemble.stats()).toMatchObject({ ephemerals: 0, watches: 0 });
}
