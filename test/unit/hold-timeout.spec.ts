import { Injectable } from '@nestjs/common';
import { currentLock, DistributedLock, type Lock, LockLostError } from 'nestjs-zookeeper-lock';
import { finalize, lastValueFrom, NEVER, Observable } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { aborted, failureOf, gate, times } from '../support/fixtures';
import { hang, pass, sleep, startOnFakeClock } from '../support/in-memory';

const TIME_UP = { code: 'LOCK_LOST', message: expect.stringContaining('holdTimeout of 1000 ms') };
const reentrant = true;

@Injectable()
class Stock {
  lock?: Lock;
  unsubscribed = false;

  @DistributedLock('stock')
  async count(work: () => Promise<unknown>) {
    this.lock = currentLock();
    return work();
  }

  @DistributedLock('stock')
  watch(): Observable<never> {
    this.lock = currentLock();
    return NEVER.pipe(finalize(() => (this.unsubscribed = true)));
  }
}

async function start() {
  const started = await startOnFakeClock({ holdTimeout: '1s' }, [Stock]);
  const isFree = async (name: string) => (await started.locks.inspect(name)).holders.length === 0;
  return { ...started, stock: started.app.get(Stock), isFree };
}

it.each(['withLock', 'a method', 'an Observable'])('ends %s that never settles, and no sooner', async (kind) => {
  const { locks, stock, isFree, events, linesOf } = await start();
  const failure = failureOf(
    kind === 'withLock'
      ? locks.withLock('stock', (lock) => ((stock.lock = lock), hang()))
      : kind === 'a method'
        ? stock.count(hang)
        : lastValueFrom(stock.watch()),
  );
  await pass(999);
  expect([stock.lock!.signal.aborted, await isFree('stock')]).toEqual([false, false]);
  await pass(1);
  expect(await failure).toMatchObject(TIME_UP);
  expect(stock.lock!.signal.reason).toMatchObject(TIME_UP);
  expect([await isFree('stock'), stock.unsubscribed]).toEqual([true, kind === 'an Observable']);
  expect(events.map(({ type }) => type)).toEqual(['connection', 'acquired', 'lost', 'released']);
  expect(linesOf('error')).toEqual([expect.stringMatching(/holdTimeout of 1000 ms. Its holder was (Stock|withLock)/)]);
});

it.each([{}, { fair: true }, { shared: true }, { permits: 2 }])('frees all the names of acquire(%j)', async (kind) => {
  const { locks, tester } = await start();
  const lock = await locks.acquire(['a', 'b'], kind);
  await pass(1000);
  expect(lock.signal.reason).toMatchObject(TIME_UP);
  await expect(lock.fencingToken()).rejects.toMatchObject(TIME_UP);
  await expect(lock.assertHeld()).rejects.toMatchObject(TIME_UP);
  const successor = await tester.holdElsewhere(['a', 'b'], { waitTimeout: 0 });
  await lock.release();
  await successor.assertHeld();
});

it('counts for each caller, from its grant, and a call can lift it', async () => {
  const { locks, linesOf } = await start();
  const calls = times(3, () => locks.withLock('a', () => sleep(900)));
  calls.push(locks.withLock('a', () => sleep(3000), { holdTimeout: Infinity }));
  await pass(6000);
  await Promise.all(calls);
  expect(linesOf('error')).toEqual([]);
});

it('hands the node on with a larger token, which the late end of the first handler does not disturb', async () => {
  const { locks } = await start();
  const [late, end] = [gate(), gate()];
  const seen: { token: bigint; since?: Date }[] = [];
  const work = (until: Promise<void>) => async (lock: Lock) => {
    seen.push({ token: await lock.fencingToken(), since: (await locks.inspect('a')).holders[0]!.since });
    await until;
    await lock.assertHeld();
  };
  const first = failureOf(locks.withLock('a', work(late.opened), { holdTimeout: 10 }));
  const second = locks.withLock('a', work(end.opened));
  await pass(10);
  expect(await first).toBeInstanceOf(LockLostError);
  expect(seen[1]!.since).toEqual(seen[0]!.since);
  expect(seen[1]!.token).toBeGreaterThan(seen[0]!.token);
  late.open();
  await pass(1);
  expect(await locks.tryAcquire('a')).toBeNull();
  end.open();
  await second;
});

it('ends a handler that ignores an earlier loss, with that reason', async () => {
  const { locks, tester } = await start();
  const failure = failureOf(locks.withLock('a', hang));
  await pass(1);
  tester.lose('a');
  await pass(1000);
  expect((await failure).reason).toBe('the test took it away');
});

describe('with re-entrant calls', () => {
  it("frees the lock at the holder's limit, though a guest hangs and another waits", async () => {
    const { locks, isFree } = await start();
    const guests: Promise<unknown>[] = [];
    let guest: Lock;
    const enter = () => locks.withLock('a', (lock) => ((guest = lock), hang()), { reentrant, holdTimeout: '1h' });
    const failure = failureOf(locks.withLock('a', () => (guests.push(failureOf(enter()), failureOf(enter())), hang())));
    await pass(1000);
    expect([await failure, guest!.signal.reason, await guests[1]]).toMatchObject([TIME_UP, TIME_UP, TIME_UP]);
    expect(await isFree('a')).toBe(true);
  });

  it('ends only the guest at its own limit', async () => {
    const { locks } = await start();
    const outcome = locks.withLock('a', async (lock) => {
      const { code } = await failureOf(locks.withLock('a', hang, { reentrant, holdTimeout: 10 }));
      await lock.assertHeld();
      return [code, await locks.withLock('a', () => 'entered', { reentrant })];
    });
    await pass(10);
    expect(await outcome).toEqual(['LOCK_LOST', 'entered']);
  });

  it('gives an overdue handler no fresh lock, and with it no fresh token', async () => {
    const { locks } = await start();
    let inner: Promise<unknown>;
    let afterwards: Promise<unknown>;
    const enter = () => locks.withLock('a', (lock) => lock.fencingToken(), { reentrant });
    void failureOf(
      locks.withLock('a', async () => {
        await sleep(2000);
        await (inner = enter().catch((error) => error));
        afterwards = sleep(10).then(enter);
      }),
    );
    await pass(2010);
    expect(await inner!).toMatchObject(TIME_UP);
    expect(await afterwards!).toBeTypeOf('bigint');
  });
});

describe('an error after the time is up', () => {
  it.each([
    [new Error('deadlock detected'), 'Error: deadlock detected'],
    [Object.assign(Object.create(null), { code: 57 }), 'code: 57'],
    [undefined, 'undefined'],
  ])('is logged (%#)', async (error, text) => {
    const { stock, linesOf } = await start();
    const failure = failureOf(stock.count(() => sleep(2000).then(() => Promise.reject(error))));
    await pass(2000);
    expect(await failure).toMatchObject(TIME_UP);
    expect(linesOf('error')[1]).toMatch(
      RegExp(`^error Lock "stock": Stock.count failed after its holdTimeout: .*${text}`),
    );
  });

  it('is silent if it is the abort itself', async () => {
    const { locks, linesOf } = await start();
    void failureOf(locks.withLock('a', async ({ signal }) => Promise.reject(await aborted(signal))));
    await pass(1000);
    expect(linesOf('error')).toEqual([expect.stringContaining('was lost')]);
  });

  it('does not keep an earlier one from the caller', async () => {
    const { locks, isFree } = await start();
    await expect(locks.withLock('a', () => JSON.parse('{'))).rejects.toThrow(SyntaxError);
    await expect(locks.withLock('a', async () => JSON.parse('{'))).rejects.toThrow(SyntaxError);
    expect(await isFree('a')).toBe(true);
  });
});

it("deposes a leader at its own limit, and not at the module's", async () => {
  const { locks } = await start();
  const lasting = vi.fn((lock: Lock) => aborted(lock.signal));
  const limited = vi.fn((lock: Lock) => aborted(lock.signal));
  locks.lead('lasting', lasting);
  locks.lead('limited', limited, { holdTimeout: '2s' });
  await pass(5000);
  expect([lasting.mock.calls.length, limited.mock.calls.length]).toEqual([1, 3]);
});

it('lets a shutdown that waits for a hung handler go on', async () => {
  const { app, locks } = await startOnFakeClock({ holdTimeout: '1s', shutdownTimeout: Infinity });
  const failure = failureOf(locks.withLock('a', hang));
  await pass(1);
  const closed = vi.fn();
  void app.close().then(closed);
  await pass(998);
  expect(closed).not.toHaveBeenCalled();
  await pass(10);
  expect(closed).toHaveBeenCalled();
  expect(await failure).toMatchObject(TIME_UP);
});
