import { Inject, Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { ZookeeperLockModule, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { LockTester, ZookeeperLockTestingModule } from 'nestjs-zookeeper-lock/testing';
import { filter, map } from 'rxjs';
import { expect, it } from 'vitest';
import { failureOf, startModule } from '../support/fixtures';

class Options {
  constructor(@Inject('wait') private readonly waitTimeout: string) {}

  async createZookeeperLockOptions() {
    return { waitTimeout: this.waitTimeout };
  }
}

@Module({ providers: [{ provide: 'wait', useValue: '7 ms' }, Options], exports: ['wait', Options] })
class Config {}

it.each(['useClass', 'useExisting'])('takes its options through %s', async (source) => {
  const locking = ZookeeperLockModule.forRootAsync({ imports: [Config], [source]: Options });
  const { app, locks } = await startModule({ imports: [locking, ZookeeperLockTestingModule] });
  await app.get(LockTester).holdElsewhere('a');
  await expect(locks.acquire('a')).rejects.toThrow('gave up after 7 ms');
});

it.each([{}, { useClass: Options, useExisting: Options }, { useFactory: {} }])('refuses forRootAsync(%o)', (given) => {
  expect(() => ZookeeperLockModule.forRootAsync(given as never)).toThrow('one of useFactory, useClass and useExisting');
});

it('says what an options provider lacks', async () => {
  const imports = [ZookeeperLockModule.forRootAsync({ imports: [Config], useExisting: 'wait' })];
  await expect(startModule({ imports })).rejects.toThrow('has no createZookeeperLockOptions()');
});

it.each([
  [{ rootPath: '/billing' }, "rootPath ('/locks' and '/billing')"],
  [{ connect: '127.0.0.1/shop' }, "connect ('127.0.0.1:2181' and '127.0.0.1:2181/shop')"],
  [{ auth: { username: 'app', password: 'hunter3' } }, 'different options: auth.'],
])('fails to boot when it is imported again with %j', async (other, difference) => {
  const auth = { username: 'app', password: 'hunter2' };
  const imports = [ZookeeperLockModule.forRoot({ auth }), ZookeeperLockModule.forRoot({ auth, ...other })];
  const { message } = await failureOf(Test.createTestingModule({ imports }).compile());
  expect(message).toContain(difference);
  expect(message).not.toContain('hunter');
});

it('fails in the same way under the testing module', async () => {
  const imports = [ZookeeperLockModule.forRoot(), ZookeeperLockModule.forRoot({ rootPath: '/billing' })];
  await expect(startModule({ imports: [...imports, ZookeeperLockTestingModule] })).rejects.toThrow('imported twice');
});

it('starts and stops with a mock in place of the service', async () => {
  const errors: unknown[] = [];
  const module = await Test.createTestingModule({ imports: [ZookeeperLockModule.forRoot()] })
    .overrideProvider(ZookeeperLockService)
    .useValue({})
    .setLogger({ log() {}, warn() {}, error: (error) => errors.push(error) })
    .compile();
  await (await module.init()).close();
  expect(errors).toEqual([]);
});

it('can be loaded lazily', async () => {
  const module = await Test.createTestingModule({}).compile();
  const loaded = await module.get(LazyModuleLoader).load(() => ZookeeperLockModule.forRoot());
  expect(loaded.get(ZookeeperLockService)).toBeInstanceOf(ZookeeperLockService);
});

it('logs a subscriber or an operator that throws, wherever it is in a pipe', async () => {
  const { locks, logs } = await startModule({ imports: [ZookeeperLockTestingModule] });
  const fail = (text: string) => () => {
    throw new Error(text);
  };
  const acquired$ = locks.events$.pipe(filter(({ type }) => type === 'acquired'));
  acquired$.subscribe(fail('piped'));
  acquired$.pipe(map(String)).subscribe({ next: (async () => fail('async')()) as () => void });
  acquired$.pipe(map(fail('operator'))).subscribe();
  expect(await locks.withLock('a', () => 1)).toBe(1);
  const thrown = logs.flatMap((line) => /events\$ threw: Error: (\w+)/.exec(line)?.[1] ?? []);
  expect(thrown.sort()).toEqual(['async', 'operator', 'piped']);
});
