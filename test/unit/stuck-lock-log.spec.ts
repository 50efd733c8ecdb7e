import { AsyncLocalStorage } from 'node:async_hooks';
import { hostname } from 'node:os';
import { Injectable, Logger } from '@nestjs/common';
import { DistributedLock } from 'nestjs-zookeeper-lock';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { aborted, failureOf, gate, times } from '../support/fixtures';
import { hang, pass, sleep, startOnFakeClock } from '../support/in-memory';

const US = `${JSON.stringify(hostname())} pid ${process.pid}`;

@Injectable()
class Orders {
  @DistributedLock((name: string | string[]) => name)
  async pay(_name: string | string[], work: () => unknown = () => {}) {
    await work();
  }
}

async function start(options = {}) {
  const started = await startOnFakeClock(options, [Orders]);
  return { ...started, orders: started.app.get(Orders), warnings: () => started.linesOf('warn') };
}

describe('a wait that times out', () => {
  it('names the method in its own process that holds the lock', async () => {
    const { locks, orders, warnings } = await start();
    const since = new Date().toISOString();
    void orders.pay('a', hang);
    void failureOf(locks.withLock('a', () => 'refund', { waitTimeout: 2000 }));
    await pass(2000);
    expect(warnings()).toEqual([
      `warn Lock "a": withLock("() => \\"refund\\"") timed out after 2.0 s. It is held in this process, ${US}, by Orders.pay since ${since}`,
    ]);
  });

  it('names the busy one of several names, and only a few of those that it holds', async () => {
    const { orders, tester, warnings } = await start({ waitTimeout: 1000 });
    await tester.holdElsewhere('b');
    const held = times(100, (index) => `held:${100 + index}`);
    void failureOf(orders.pay(held, () => orders.pay(['a', 'b', 'c'])));
    await pass(1000);
    const rest = `It is held by ${US} since \\S+Z. The waiter holds "held:100", .*"held:104" and 95 more$`;
    expect(warnings()).toEqual([
      expect.stringMatching(`^warn Lock "b": Orders.pay is still waiting after 0.5 s. ${rest}`),
      expect.stringMatching(`^warn Lock "b": Orders.pay timed out after 1.0 s. ${rest}`),
    ]);
  });

  it('stays quiet for calls that do not wait, are cancelled or get their lock soon', async () => {
    const { locks, orders, tester, warnings } = await start();
    await tester.holdElsewhere('a');
    await orders.pay('outer', async () => {
      await locks.tryAcquire('a');
      await failureOf(locks.acquire('a', { waitTimeout: 0 }));
      await failureOf(locks.acquire('a', { signal: AbortSignal.abort() }));
      await orders.pay('inner');
    });
    await pass(29_000);
    expect(warnings()).toEqual([]);
  });

  it.each([
    [1, 1],
    [50, 5],
  ])('gives a hundred on %d names %d lines and a count', async (names, lines) => {
    const { orders, tester, warnings } = await start({ waitTimeout: 100 });
    await tester.holdElsewhere(
      times(names, (index) => `n${index}`),
      { waitTimeout: 0 },
    );
    void times(100, (index) => failureOf(orders.pay(`n${index % names}`)));
    await pass(10_000);
    expect(warnings()).toEqual([
      ...times(lines, () => expect.stringContaining(`It is held by ${US}`)),
      expect.stringMatching(`^warn ${100 - lines} more waits timed out, such as "n\\d+" \\(\\d+\\)`),
    ]);
  });

  it('writes less often while a flood lasts, and counts every timeout up to the shutdown', async () => {
    const { orders, tester, warnings, close } = await start({ waitTimeout: 100 });
    await tester.holdElsewhere('a');
    for (let second = 0; second < 300; second++) {
      void failureOf(orders.pay('a'));
      await pass(1000);
    }
    await close();
    const lines = warnings().filter((line) => line.includes('timed out'));
    expect(lines.length).toBeLessThan(20);
    expect(lines.reduce((sum, line) => sum + Number(/^warn (\d+) more/.exec(line)?.[1] ?? 1), 0)).toBe(300);
    expect(vi.getTimerCount()).toBe(0);
  });

  it('shows both sides of a deadlock that has no timeout, among other timeouts', async () => {
    const { locks, orders, warnings } = await start({ waitTimeout: Infinity });
    void failureOf(orders.pay('a', () => sleep(10).then(() => orders.pay('b'))));
    void failureOf(orders.pay('b', () => sleep(10).then(() => orders.pay('a'))));
    void times(20, (index) => failureOf(locks.acquire(index % 2 ? 'a' : 'b', { waitTimeout: 15_000 })));
    await pass(15_010);
    expect(warnings().filter((line) => line.includes('still waiting'))).toEqual([
      expect.stringMatching(/^warn Lock "b".* by Orders.pay since .*The waiter holds "a"$/),
      expect.stringMatching(/^warn Lock "a".* by Orders.pay since .*The waiter holds "b"$/),
    ]);
  });
});

describe("the holder's replica", () => {
  it('names the method with no waiter there, reminds less and less, and says when it is over', async () => {
    const { orders, logs } = await start();
    const end = gate();
    logs.length = 0;
    void orders.pay('a\nb', () => end.opened);
    await pass(29_999);
    expect(logs).toEqual([]);
    await pass(3_600_001);
    end.open();
    await pass(0);
    expect(logs).toEqual([
      'warn Lock "a\\nb": Orders.pay has held it for 30.0 s',
      'warn Lock "a\\nb": Orders.pay has held it for 600.0 s',
      'warn Lock "a\\nb": Orders.pay has held it for 3600.0 s',
      'log Lock "a\\nb": Orders.pay has released it after 3630.0 s',
    ]);
  });

  it("writes each line in its own holder's context", async () => {
    const { locks } = await start();
    const request = new AsyncLocalStorage<string>();
    const seen: unknown[] = [];
    const warn = vi.spyOn(Logger.prototype, 'warn').mockImplementation(() => void seen.push(request.getStore()));
    onTestFinished(() => warn.mockRestore());
    for (const name of ['a', 'b']) await request.run(name, () => locks.acquire(name));
    await pass(30_000);
    expect(seen).toEqual(['a', 'b']);
  });

  it('speaks sooner where callers give up sooner, but not of short holds or lost locks', async () => {
    const { locks, tester, warnings } = await start();
    await locks.acquire('lost');
    tester.lose('lost');
    void locks.withLock('short', () => sleep(4000), { waitTimeout: 100 });
    await locks.acquire('long', { waitTimeout: 100 });
    await pass(60_000);
    expect(warnings()).toEqual(['warn Lock "long": acquire() has held it for 5.0 s']);
  });

  it('says nothing of a leader', async () => {
    const { locks, warnings } = await start();
    const leadership = locks.lead('a', ({ signal }) => aborted(signal));
    await pass(3_600_000);
    expect([leadership.isLeader, warnings()]).toEqual([true, []]);
  });

  it('counts a hundred stuck holds by their method', async () => {
    const { orders, warnings } = await start();
    void times(100, (index) => orders.pay(`order:${index}`, hang));
    await pass(60_000);
    expect(warnings().slice(5)).toEqual(['warn 95 more locks have been held for long, such as Orders.pay (95)']);
  });
});
