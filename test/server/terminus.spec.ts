import { Controller, Get, Inject } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Test } from '@nestjs/testing';
import { ZookeeperLockModule, type ZookeeperLockModuleOptions, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { ZookeeperLockHealthIndicator } from 'nestjs-zookeeper-lock/terminus';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { type Ensemble, startZookeeper } from '../../scripts/zookeeper/launcher';
import { startProxy } from '../../scripts/zookeeper/proxy';

@Controller('health')
class HealthController {
  constructor(
    @Inject(HealthCheckService) private readonly health: HealthCheckService,
    @Inject(ZookeeperLockHealthIndicator) private readonly zookeeper: ZookeeperLockHealthIndicator,
  ) {}

  @Get()
  check() {
    return this.health.check([() => this.zookeeper.isHealthy()]);
  }
}

// Whole bodies, so that a host or a path cannot slip in anywhere.
const up = { zookeeper: { status: 'up' } };
const UP = { status: 200, body: { status: 'ok', info: up, error: {}, details: up } };

function down(message: string) {
  const error = { zookeeper: { status: 'down', message } };
  return { status: 503, body: { status: 'error', info: {}, error, details: error } };
}

let zookeeper: Ensemble;

async function startApp(options: ZookeeperLockModuleOptions = {}) {
  const proxy = await startProxy(zookeeper.servers[0]!.port);
  const module = await Test.createTestingModule({
    imports: [ZookeeperLockModule.forRoot({ connect: `127.0.0.1:${proxy.port}`, ...options }), TerminusModule],
    controllers: [HealthController],
    providers: [ZookeeperLockHealthIndicator],
  }).compile();
  const app = module.createNestApplication({ logger: false });
  await app.listen(0, '127.0.0.1');
  onTestFinished(async () => {
    await app.close();
    await proxy.close();
  });
  const url = `${await app.getUrl()}/health`;
  const check = async () => {
    const response = await fetch(url);
    return { status: response.status, body: await response.json() };
  };
  return { app, proxy, check, locks: app.get(ZookeeperLockService), indicator: app.get(ZookeeperLockHealthIndicator) };
}

describe('the health indicator', () => {
  beforeAll(async () => {
    zookeeper = await startZookeeper();
  });
  afterAll(() => zookeeper.stop());

  it('is up when locks can be granted, under any key, and leaves no node', async () => {
    const { check, indicator } = await startApp();
    const { nodes } = await zookeeper.stats();

    expect(await check()).toEqual(UP);
    expect(await indicator.isHealthy('locks')).toEqual({ locks: { status: 'up' } });
    expect(await zookeeper.stats()).toMatchObject({ nodes });
  });

  it('with lazyConnect, is down until connected, and turns up without a lock call', async () => {
    const { check, proxy } = await startApp({ lazyConnect: true });

    proxy.refuse();
    expect(await check()).toEqual(down('not connected to ZooKeeper'));

    proxy.heal();
    await expect.poll(check).toEqual(UP);
  });

  it('is down while disconnected', async () => {
    const { check, proxy } = await startApp();

    proxy.refuse();
    await expect.poll(check).toEqual(down('not connected to ZooKeeper'));

    proxy.heal();
    await expect.poll(check).toEqual(UP);
  });

  it('is down on the first check of a black-holed link, long before the session would notice', async () => {
    const { check, proxy } = await startApp({ sessionTimeout: 60_000 });

    proxy.blackHole();
    const startedAt = performance.now();
    expect(await check()).toEqual(down('ZooKeeper is not answering'));
    expect(performance.now() - startedAt).toBeLessThan(5_000);

    proxy.heal();
    await expect.poll(check).toEqual(UP);
  });

  it('is down once an ACL shuts the application out', async () => {
    const outsider = await startApp({ rootPath: '/guarded' });
    expect(await outsider.check()).toEqual(UP);

    const owner = await startApp({ rootPath: '/guarded', auth: { username: 'app', password: 'secret' } });

    await expect(outsider.locks.acquire('stock')).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
    expect(await outsider.check()).toEqual(down('ZooKeeper refuses our credentials'));
    expect(await owner.check()).toEqual(UP);
  });

  it('is down from the start of shutdown, while a holder is still finishing', async () => {
    const { app, locks, indicator } = await startApp();
    const held = await locks.acquire('stock');

    const closing = app.close();
    try {
      await expect
        .poll(() => indicator.isHealthy(), { timeout: 5_000 })
        .toEqual({ zookeeper: { status: 'down', message: 'the application is shutting down' } });
      await held.assertHeld();
    } finally {
      await held.release();
      await closing;
    }
  });
});
