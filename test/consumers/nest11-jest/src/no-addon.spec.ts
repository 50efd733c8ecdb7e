import { LockTester, ZookeeperLockTestingModule } from 'nestjs-zookeeper-lock/testing';
import { AppModule } from './app.module';
import { start } from './start';

it('locks a route with the testing module', async () => {
  const { app, get } = await start(AppModule, ZookeeperLockTestingModule);
  await app.get(LockTester).holdElsewhere('order:taken');

  expect(await get('orders/7')).toEqual({ status: 200, body: { lock: 'order:7' } });
  expect(await get('orders/taken')).toMatchObject({ status: 409, body: { code: 'LOCK_TIMEOUT' } });
});

it('turns the health check down when cut off', async () => {
  const { app, get } = await start(AppModule, ZookeeperLockTestingModule);
  expect(await get('health')).toMatchObject({ status: 200 });

  await app.get(LockTester).disconnect();

  const zookeeper = { status: 'down', message: 'not connected to ZooKeeper' };
  expect(await get('health')).toMatchObject({ status: 503, body: { error: { zookeeper } } });
});

it('fails to boot the real module, and says how to build the addon', async () => {
  await expect(start(AppModule)).rejects.toThrow(/native addon.*could not be loaded.*"npm rebuild \S+"/);
});
