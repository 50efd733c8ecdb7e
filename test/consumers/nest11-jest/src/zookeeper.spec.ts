import { SchedulerRegistry } from '@nestjs/schedule';
import { ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { filter, lastValueFrom, merge, take } from 'rxjs';
import { AppModule, Reports } from './app.module';
import { start } from './start';

it('locks a route against another app', async () => {
  const [{ get }, other] = [await start(AppModule), await start(AppModule)];
  const held = await other.app.get(ZookeeperLockService).acquire('order:7');

  expect(await get('orders/7')).toMatchObject({ status: 409, body: { code: 'LOCK_TIMEOUT' } });
  await held.release();
  expect(await get('orders/7')).toEqual({ status: 200, body: { lock: 'order:7' } });
});

it('is healthy', async () => {
  const { get } = await start(AppModule);

  expect(await get('health')).toMatchObject({ status: 200, body: { info: { zookeeper: { status: 'up' } } } });
});

it('runs each tick of a @Cron job in one of two apps', async () => {
  const apps = [(await start(AppModule)).app, (await start(AppModule)).app];
  const runs = () => apps.reduce((total, app) => total + app.get(Reports).runs, 0);
  const events = merge(...apps.map((app) => app.get(ZookeeperLockService).events$));
  const skips = events.pipe(filter(({ type }) => type === 'tickSkipped'));
  const startedAt = Date.now();
  const runsBefore = runs();

  await lastValueFrom(skips.pipe(take(4)));
  for (const app of apps) await app.get(SchedulerRegistry).getCronJob('reports').stop();

  // One more than the seconds that began, for a tick that was under way at the start.
  const ticks = Math.floor(Date.now() / 1000) - Math.floor(startedAt / 1000) + 1;
  expect(runs() - runsBefore).toBeGreaterThanOrEqual(2);
  expect(runs() - runsBefore).toBeLessThanOrEqual(ticks);
});
