import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { DistributedLock, LockUnavailableError, ZookeeperLockModule } from 'nestjs-zookeeper-lock';
import { LockTester, ZookeeperLockTestingModule } from 'nestjs-zookeeper-lock/testing';
import { expect, it, onTestFinished, vi } from 'vitest';
import { startModule, times } from '../support/fixtures';
import { clientPidsOf } from '../support/replica';

@Injectable()
class Orders {
  @DistributedLock('orders')
  async pay() {
    return 'paid';
  }
}

const useFactory = () => ({ connect: '', waitTimeout: 0 });
@Module({ imports: [ZookeeperLockModule.forRootAsync({ useFactory })], providers: [Orders] })
class AppModule {}

it.each([
  ['after', [AppModule, ZookeeperLockTestingModule]],
  ['before', [ZookeeperLockTestingModule, AppModule]],
])('takes over, with its options, when it is imported %s the real module', async (_, imports) => {
  const { app } = await startModule({ imports });
  expect(await app.get(Orders).pay()).toBe('paid');
  await app.get(LockTester).holdElsewhere('orders');
  await expect(app.get(Orders).pay()).rejects.toThrow('gave up after 0 ms');
  expect(clientPidsOf(process.pid)).toEqual([]);
});

it('works alone, without init(), under fake timers', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const module = await Test.createTestingModule({
    imports: [ZookeeperLockTestingModule],
    providers: [Orders],
  }).compile();
  expect(await module.get(Orders).pay()).toBe('paid');
  await module.get(LockTester).holdElsewhere('orders');
  const outcome = module.get(Orders).pay().catch(String);
  await vi.advanceTimersByTimeAsync(30_000);
  expect(await outcome).toContain('LockTimeoutError');
  await module.close();
  expect(vi.getTimerCount()).toBe(0);
});

it("holds a lock elsewhere past the module's holdTimeout, and is connected in spite of lazyConnect", async () => {
  const imports = [ZookeeperLockModule.forRoot({ holdTimeout: 1, lazyConnect: true }), ZookeeperLockTestingModule];
  const { app, locks, states } = await startModule({ imports });
  expect(states()).toEqual(['connected']);
  await app.get(LockTester).holdElsewhere('a');
  await expect(locks.acquire('a', { waitTimeout: 30 })).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
});

it('cuts and restores the connection', async () => {
  const { app, locks } = await startModule({ imports: [AppModule, ZookeeperLockTestingModule] });
  const tester = app.get(LockTester);
  const held = await locks.acquire('a');
  await tester.disconnect();
  expect(held.signal.aborted).toBe(true);
  await expect(app.get(Orders).pay()).rejects.toThrow(LockUnavailableError);
  const theirs = await tester.holdElsewhere('a');
  const waiting = locks.withLock('b', () => 'granted', { waitTimeout: Infinity });
  tester.reconnect();
  expect(await waiting).toBe('granted');
  await theirs.assertHeld();
  expect(() => tester.lose('a')).toThrow('the application does not hold it');
});

// In memory, because a real counter would take two billion creates to get there.
it('never lets two in when the sequence counter is used up', async () => {
  const { app, locks, logs } = await startModule({ imports: [ZookeeperLockTestingModule] });
  const first = await locks.acquire('a', { fair: true });
  const { tree } = (app.get(LockTester) as any).client;
  const folder = tree.nodes.get('/locks/a');
  let sequence = 2 ** 31 - 3;
  // As on a real server, the counter then sticks at its largest value.
  Object.defineProperty(folder, 'sequence', {
    get: () => sequence,
    set(next) {
      sequence = Math.min(next, 2 ** 31 - 1);
    },
  });
  let holders = 1;
  const crowds: number[] = [];
  const caller = async (index: number) => {
    const acquiring =
      index % 2 ? app.get(LockTester).holdElsewhere('a', { fair: true }) : locks.acquire('a', { fair: true });
    const lock = await acquiring;
    crowds.push(++holders);
    await lock.assertHeld();
    holders--;
    await lock.release();
  };
  const callers = times(8, caller);
  await expect.poll(() => logs.join()).toContain('The sequence counter of /locks/a is used up');
  holders--;
  await first.release();
  await Promise.all(callers);
  expect(crowds).toEqual(times(8, () => 1));
});

it('rejects a question about a lock that is released and cut off before the answer', async () => {
  const { app, locks } = await startModule({ imports: [AppModule, ZookeeperLockTestingModule] });
  const held = await locks.acquire('a');
  await held.fencingToken();
  const cutting = app.get(LockTester).disconnect();
  const answer = expect(held.fencingToken()).rejects.toMatchObject({ reason: 'it was released' });
  await Promise.all([held.release(), cutting, answer]);
}, 5000);
