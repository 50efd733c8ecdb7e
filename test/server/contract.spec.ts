import { setImmediate as turn } from 'node:timers/promises';
import {
  currentLock,
  InvalidLockNameError,
  type Lock,
  LockLostError,
  type LockName,
  type LockOptions,
  LockTimeoutError,
} from 'nestjs-zookeeper-lock';
import { LockTester, ZookeeperLockTestingModule } from 'nestjs-zookeeper-lock/testing';
import { map } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { aborted, failureOf, gate, startApp, times, useZookeeper } from '../support/fixtures';

const zookeeper = useZookeeper();
let rootCount = 0;

const backends = {
  async ZooKeeper() {
    const options = { connect: zookeeper().connect, rootPath: `/contract/${rootCount++}` };
    const { locks } = await startApp(options);
    const here = await startApp(options);
    return {
      ...here,
      elsewhere: (name: LockName, options?: LockOptions) => locks.acquire(name, options),
      lose: (name: string): unknown => locks.revoke(name),
    };
  },
  async memory() {
    const here = await startApp({}, { imports: [ZookeeperLockTestingModule] });
    const tester = here.app.get(LockTester);
    return {
      ...here,
      elsewhere: (name: LockName, options?: LockOptions) => tester.holdElsewhere(name, options),
      lose: (name: string): unknown => tester.lose(name),
    };
  },
};

const ONCE = { waitTimeout: 0 };
const KINDS: [string, LockOptions][] = [
  ['plain', {}],
  ['fair', { fair: true }],
  ['one permit', { permits: 1 }],
];

describe.each(Object.entries(backends))('on %s', (_, start) => {
  describe.each(KINDS)('a %s lock', (_, kind) => {
    it('excludes every other kind, here and elsewhere, until it is released', async () => {
      const { locks, elsewhere } = await start();
      const held = await locks.acquire('a', kind);
      for (const other of [{}, { fair: true }, { shared: true }, { permits: 5 }]) {
        expect(await locks.tryAcquire('a', other)).toBeNull();
        await expect(elsewhere('a', { ...other, ...ONCE })).rejects.toThrow(LockTimeoutError);
      }
      await held.release();
      await held.release();
      expect((await elsewhere('a', ONCE)).name).toBe('a');
    });

    it('serves local callers in order, one at a time, with rising tokens', async () => {
      const { locks, elsewhere } = await start();
      const first = await elsewhere('a', kind);
      const tokens = [await first.fencingToken()];
      const steps: number[] = [];
      const work = (index: number) => async (lock: Lock) => {
        steps.push(index);
        tokens.push(await lock.fencingToken());
        expect(await lock.fencingToken()).toBe(tokens.at(-1));
        steps.push(index);
      };
      const callers = times(40, (index) => locks.withLock('a', work(index), kind));
      await first.release();
      await Promise.all(callers);
      expect(steps).toEqual(times(80, (index) => index >> 1));
      expect(tokens.filter((token, index) => index > 0 && token <= tokens[index - 1]!)).toEqual([]);
    });

    it('times out, or is cancelled, without running the handler', async () => {
      const { locks, elsewhere } = await start();
      const held = await elsewhere('a', kind);
      const never = () => expect.unreachable();
      const timeout = await failureOf(locks.withLock('a', never, { ...kind, waitTimeout: 30 }));
      expect(timeout).toMatchObject({ code: 'LOCK_TIMEOUT', detail: 'Lock "a" is taken: gave up after 30 ms' });
      const controller = new AbortController();
      const waiting = times(20, () => failureOf(locks.withLock('a', never, { ...kind, signal: controller.signal })));
      controller.abort('enough');
      expect(new Set(await Promise.all(waiting))).toEqual(new Set(['enough']));
      await held.release();
      await expect.poll(() => locks.list()).toEqual([]);
    });

    it('tells a holder of a loss, and rejects with its result', async () => {
      const { locks, lose } = await start();
      const work = async (lock: Lock) => {
        await lose('a');
        expect(await aborted(lock.signal)).toBeInstanceOf(LockLostError);
        await expect(lock.assertHeld()).rejects.toThrow(LockLostError);
        await expect(lock.fencingToken()).rejects.toThrow(LockLostError);
        return 'receipt';
      };
      const error = await failureOf(locks.withLock('a', work, kind));
      expect(error).toBeInstanceOf(LockLostError);
      expect(error.result).toBe('receipt');
      expect(await locks.withLock('a', () => 'again', kind)).toBe('again');
    });
  });

  it("passes on the handler's result and error, and releases either way", async () => {
    const { locks, elsewhere, lose } = await start();
    expect(await locks.withLock('a', () => 7)).toBe(7);
    const own = new Error('own');
    await expect(locks.withLock('a', () => Promise.reject(own))).rejects.toBe(own);
    const failAfterLoss = async () => {
      await lose('a');
      throw own;
    };
    await expect(locks.withLock('a', failAfterLoss)).rejects.toBe(own);
    await (await elsewhere('a')).release();
  });

  it('releases at the end of an "await using" block', async () => {
    const { locks, elsewhere } = await start();
    let handle: Lock;
    {
      await using held = await locks.acquire('a');
      await (handle = held).assertHeld();
    }
    await elsewhere('a', ONCE);
    await expect(handle.assertHeld()).rejects.toThrow('it was released');
    await expect(handle.fencingToken()).rejects.toThrow('it was released');
  });

  it('hands over once when a subscriber releases the same handle again', async () => {
    const { locks } = await start();
    const first = locks.acquire('a');
    const granted: Lock[] = [];
    void Promise.allSettled(times(2, async () => granted.push(await locks.acquire('a'))));
    const held = await first;
    locks.events$.subscribe(() => void held.release());
    await held.release();
    await expect.poll(() => granted).not.toEqual([]);
    await granted[0]!.assertHeld();
    expect(granted).toHaveLength(1);
  });

  it('lets a leader stop itself', async () => {
    const { locks, elsewhere } = await start();
    const stopped = gate();
    const leadership = locks.lead('a', (): unknown => leadership.stop().then(stopped.open));
    await stopped.opened;
    expect((await elsewhere('a')).name).toBe('a');
  });

  it('gives one of several simultaneous tries the lock', async () => {
    const { locks } = await start();
    expect((await Promise.all(times(10, () => locks.tryAcquire('a')))).filter(Boolean)).toHaveLength(1);
  });

  it('knows the current lock', async () => {
    const { locks } = await start();
    expect(currentLock).toThrow('outside');
    await locks.withLock('a', async (outer) => {
      expect(await locks.withLock('b', () => currentLock().name)).toBe('b');
      expect(currentLock()).toBe(outer);
    });
  });

  it('takes any text as a name, and keeps different names apart', async () => {
    const { locks } = await start();
    const names = ['a', 'A', 'a ', ' ', '.', '..', '../b', 'a/b', 'a%2Fb', 'a\0b', '💸', '\ud800', '\ufffd', '.ticks'];
    names.push('語'.repeat(512));
    for (const name of names) expect(await locks.tryAcquire(name)).not.toBeNull();
    expect((await locks.list()).map(({ name }) => name).sort()).toEqual(names.sort());
    for (const bad of ['', 'x'.repeat(513), 7.5, undefined, null, {}, [], ['a', ''], times(1001, String)]) {
      await expect(locks.acquire(bad as never)).rejects.toThrow(InvalidLockNameError);
    }
  });

  describe('re-entrancy', () => {
    const reentrant = { reentrant: true };

    it('is off by default, and the error names the option', async () => {
      const { locks } = await start();
      const nested = locks.withLock('a', () => locks.withLock('a', Object, { waitTimeout: 10 }));
      await expect(nested).rejects.toThrow(/enclosing call holds it.*reentrant: true/);
    });

    it('runs parallel calls one at a time, at any depth, with one token', async () => {
      const { locks } = await start();
      const steps: string[] = [];
      await locks.withLock('a', async (outer) => {
        const inner = (label: string) => async () => {
          steps.push(label);
          await turn();
          const token = await locks.withLock('a', (lock) => lock.fencingToken(), reentrant);
          expect(token).toBe(await outer.fencingToken());
          steps.push(label);
        };
        await Promise.all(['x', 'y'].map((label) => locks.withLock('a', inner(label), reentrant)));
      });
      expect(steps).toEqual(['x', 'x', 'y', 'y']);
    });

    it('keeps the node until the last call has ended, and queues work that starts after the release', async () => {
      const { locks, elsewhere } = await start();
      const [guest, late] = [gate(), gate()];
      let running!: Promise<void>;
      let afterwards!: Promise<Lock | null>;
      await locks.withLock('a', () => {
        running = locks.withLock('a', () => guest.opened, reentrant);
        afterwards = late.opened.then(() => locks.tryAcquire('a', reentrant));
      });
      await expect(elsewhere('a', ONCE)).rejects.toThrow(LockTimeoutError);
      guest.open();
      await running;
      await elsewhere('a', ONCE);
      late.open();
      expect(await afterwards).toBeNull();
    });

    it('never lowers the token when calls with one and with several names nest', async () => {
      const { locks } = await start();
      const token = (lock: Lock) => lock.fencingToken();
      await locks.withLock(['a', 'b'], async (outer) => {
        const first = await token(outer);
        expect(await locks.withLock('a', token, reentrant)).toBe(first);
        const wider = await locks.withLock(['a', 'c'], token, reentrant);
        expect(wider).toBeGreaterThan(first);
        expect(await token(outer)).toBeGreaterThanOrEqual(wider);
      });
    });

    it('refuses the write side under the read side, and allows the reverse', async () => {
      const { locks } = await start();
      const upgrade = locks.withLock('a', () => locks.withLock('a', Object, reentrant), { shared: true });
      await expect(upgrade).rejects.toThrow('cannot be upgraded');
      expect(await locks.withLock('a', () => locks.withLock('a', () => 1, { ...reentrant, shared: true }))).toBe(1);
    });

    it('does not enter a lock that was lost', async () => {
      const { locks, lose } = await start();
      const nested = locks.withLock('a', async () => {
        await lose('a');
        await locks.withLock('a', () => expect.unreachable(), reentrant);
      });
      await expect(nested).rejects.toThrow(LockLostError);
    });
  });

  it('lets readers run together, but not past a waiting writer', async () => {
    const { locks, elsewhere } = await start();
    const readers = [await locks.acquire('a', { shared: true }), await elsewhere('a', { shared: true })];
    const writer = locks.acquire('a');
    await expect.poll(async () => (await locks.inspect('a')).waiters).toHaveLength(1);
    await expect(elsewhere('a', { shared: true, ...ONCE })).rejects.toThrow(LockTimeoutError);
    await Promise.all(readers.map((reader) => reader.release()));
    await (await writer).assertHeld();
  });

  it.each([0, 1, 2])('admits the next to a full semaphore when holder %i leaves', async (leaver) => {
    const { locks, elsewhere } = await start();
    const holders = await Promise.all(times(3, () => elsewhere('a', { permits: 3 })));
    const next = locks.acquire('a', { permits: '3' });
    await expect.poll(async () => (await locks.inspect('a')).waiters).toHaveLength(1);
    await holders[leaver]!.release();
    await next;
    expect(await locks.tryAcquire('a', { permits: 3 })).toBeNull();
  });

  describe('several names', () => {
    it('takes all or none', async () => {
      const { locks, elsewhere } = await start();
      const b = await elsewhere('b');
      expect(await locks.tryAcquire(['b', 'a', 'c'])).toBeNull();
      await (await elsewhere(['a', 'c'], ONCE)).release();
      await b.release();
      expect((await locks.acquire(['b', 'a', 'b'])).name).toBe('a, b');
      await expect(elsewhere('a', ONCE)).rejects.toThrow(LockTimeoutError);
    });

    it('aborts the signal when one is lost', async () => {
      const { locks, lose } = await start();
      const held = await locks.acquire(['a', 'b']);
      await lose('b');
      expect(held.signal.aborted).toBe(true);
    });

    it.each(KINDS)('has a token that rises for each name (%s)', async (_, kind) => {
      const { locks } = await start();
      const last = { a: 0n, b: 0n };
      const choices = [['a'], ['b'], ['a', 'b'], ['b'], ['a']] as const;
      const check = (names: readonly ('a' | 'b')[]) => async (lock: Lock) => {
        const token = await lock.fencingToken();
        for (const name of names) {
          expect(token).toBeGreaterThan(last[name]);
          last[name] = token;
        }
      };
      await Promise.all(times(60, (index) => locks.withLock(choices[index % 5]!, check(choices[index % 5]!), kind)));
    });
  });

  it('says who holds and who is queued', async () => {
    const { locks, elsewhere } = await start();
    await elsewhere('plain');
    await elsewhere('queued', { shared: true });
    void locks.acquire('queued', { permits: 2 }).catch(() => {});
    const us = { pid: process.pid, host: expect.any(String), since: expect.any(Date) };
    await expect
      .poll(() => locks.list())
      .toMatchObject([
        { name: 'plain', holders: [{ ...us, mode: 'exclusive' }], waiters: [] },
        { name: 'queued', holders: [{ ...us, mode: 'shared' }], waiters: [{ ...us, mode: 2 }] },
      ]);
    expect(await locks.inspect('free')).toEqual({ name: 'free', holders: [], waiters: [] });
  });

  it('revokes the present holders and not their successor', async () => {
    const { locks, elsewhere } = await start();
    const readers = await Promise.all(times(2, () => elsewhere('a', { shared: true })));
    const next = locks.acquire('a');
    expect(await locks.revoke('a')).toHaveLength(2);
    expect(readers.map(({ signal }) => signal.reason.reason)).toEqual(['it was revoked', 'it was revoked']);
    await (await next).assertHeld();
    expect(await locks.revoke('free')).toEqual([]);
  });

  it('reports events, and survives subscribers that throw', async () => {
    const { locks, events, logs, lose } = await start();
    const fail = () => {
      throw new Error('subscriber');
    };
    locks.events$.subscribe(fail);
    // oxlint-disable-next-line typescript/no-misused-promises -- users do it
    locks.events$.subscribe(async () => fail());
    locks.events$.pipe(map(fail)).subscribe();
    locks.events$.pipe(map(String), map(String)).subscribe({ next: fail });
    const held = await locks.acquire('a');
    await locks.tryAcquire('a');
    await lose('a');
    await held.release();
    expect(events).toEqual([
      { type: 'connection', state: 'connected', detail: expect.any(String) },
      { type: 'acquired', name: 'a', waitTime: expect.any(Number) },
      { type: 'timedOut', name: 'a', waitTime: expect.any(Number) },
      { type: 'lost', name: 'a', reason: expect.any(String) },
      { type: 'released', name: 'a', holdTime: expect.any(Number) },
    ]);
    expect(logs.filter((line) => line.includes('subscriber'))).toHaveLength(13);
  });

  it('leads on one replica, again after a loss, until stopped', async () => {
    const { locks, elsewhere, lose } = await start();
    const rival = await elsewhere('poller');
    const terms: Lock[] = [];
    const leadership = locks.lead('poller', (lock) => {
      terms.push(lock);
      return aborted(lock.signal);
    });
    await locks.inspect('poller');
    expect(terms).toEqual([]);
    await rival.release();
    await expect.poll(() => terms).toHaveLength(1);
    await lose('poller');
    await expect.poll(() => terms).toHaveLength(2);
    await leadership.stop();
    await elsewhere('poller', ONCE);
  });
});
