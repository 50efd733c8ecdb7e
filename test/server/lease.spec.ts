import { setTimeout as delay } from 'node:timers/promises';
import { expect, it, onTestFinished, vi } from 'vitest';
import { startProxy } from '../../scripts/zookeeper/proxy';
import { block } from '../support/block';
import { aborted, proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { nextRise, startSession } from '../support/link';
import { clientPidsOf, now } from '../support/replica';

const zookeeper = useZookeeper({ servers: 3, stock: true });

async function pause(pid: number, milliseconds: number) {
  process.kill(pid, 'SIGSTOP');
  await delay(milliseconds);
  process.kill(pid, 'SIGCONT');
}

it('keeps the lease through a pause of nearly half the session timeout, over latency', async () => {
  const proxy = await proxyTo(zookeeper());
  proxy.latency = 50;
  const { losses, states, clientPid } = await startSession(proxy.connect);
  // Until the lease no longer rests on the handshake.
  await expect.poll(() => proxy.requests.heartbeat).toBeGreaterThan(6);
  await pause(clientPid, 4800);
  const before = proxy.requests.heartbeat;
  await expect.poll(() => proxy.requests.heartbeat).toBeGreaterThan(before + 6);
  expect([losses, states]).toEqual([[], ['connected']]);
});

it('keeps the lease through a network stall of nearly half the session timeout', async () => {
  const proxy = await proxyTo(zookeeper());
  const { losses, states } = await startSession(proxy.connect);
  await expect.poll(() => proxy.requests.heartbeat).toBeGreaterThan(6);
  proxy.blackHole();
  await delay(4500);
  proxy.heal();
  await expect.poll(() => states).toEqual(['connected', 'disconnected', 'connected']);
  expect(losses).toEqual([]);
});

it('follows a session timeout that the server has clamped', async () => {
  const proxy = await proxyTo(zookeeper());
  const { session } = await startSession(proxy.connect, 1_800_000);
  expect(session.detail).toContain('session timeout 40000 ms');
  await expect.poll(() => proxy.requests.heartbeat, { timeout: 10_000 }).toBeGreaterThan(1);
});

it('dials the server that went silent last, whatever reconnects came before', async () => {
  const proxies = await Promise.all(times(3, () => proxyTo(zookeeper())));
  const connect = proxies.map((proxy) => proxy.connect).join();
  const sessions = [];
  for (let count = 0; count < 8; count++) sessions.push(await startSession(connect));
  for (const reconnects of [1, 2]) {
    for (const proxy of proxies) proxy.cut();
    for (const { states } of sessions) await expect.poll(() => states).toHaveLength(1 + 2 * reconnects);
  }
  for (const proxy of proxies) {
    const stranded = sessions.filter(({ session }) => session.detail.startsWith(`${proxy.connect},`));
    const dialled = proxy.requests.connect;
    for (const { states } of stranded) states.length = 0;
    proxy.blackHole();
    for (const { states } of stranded) await expect.poll(() => states).toEqual(['disconnected', 'connected']);
    // A handshake that the black hole held back is counted now.
    proxy.heal();
    expect(proxy.requests.connect).toBe(dialled);
  }
  expect(sessions.flatMap(({ losses }) => losses)).toEqual([]);
});

it.runIf(process.platform === 'linux')('does not trust its lease after the machine was suspended', async () => {
  const { session, losses, clientPid } = await startSession(zookeeper().connect, 4000);
  process.kill(clientPid, 'SIGSTOP');
  onTestFinished(() => void process.kill(clientPid, 'SIGKILL'));
  // As in a suspend, the wall clock and the uptime move on, and the monotonic clock does not.
  block(3000);
  const { hrtime } = process;
  const stopped = vi.spyOn(process, 'hrtime').mockImplementation(() => {
    const [seconds, nanoseconds] = hrtime();
    return [seconds - 3, nanoseconds];
  });
  const { isFresh } = session.lease;
  stopped.mockRestore();
  expect(isFresh).toBe(false);
  await expect.poll(() => losses).not.toEqual([]);
});

it('keeps its lease when the wall clock is set forward or back', async () => {
  const { session } = await startSession(zookeeper().connect);
  const freshness = [3_600_000, -3_600_000].map((step) => {
    const stepped = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + step);
    const { isFresh } = session.lease;
    stepped.mockRestore();
    return isFresh;
  });
  expect(freshness).toEqual([true, true]);
});

it('tells a holder first when its follower dies just after a long pause', async () => {
  const leader = await zookeeper().leader();
  const follower = zookeeper().servers.find((server) => server !== leader)!;
  const proxy = await startProxy(follower.port);
  onTestFinished(async () => {
    await proxy.close();
    await follower.start();
    await zookeeper().serving();
  });
  const { locks } = await startApp({ connect: `127.0.0.1:${proxy.port}` });
  const [clientPid] = clientPidsOf(process.pid);
  const rival = (await startApp({ connect: `127.0.0.1:${leader.port}` })).locks;
  const told = aborted((await locks.acquire('a')).signal).then(now);
  const entered = rival.withLock('a', now, { waitTimeout: 40_000 });

  await nextRise(() => proxy.requests.heartbeat);
  await delay(50);
  await pause(clientPid!, 6300);
  await nextRise(() => proxy.requests.heartbeat);
  // Long enough for the reply, and mostly too short for the leader's next ping.
  await delay(50);
  await follower.kill();
  expect(await told).toBeLessThan(await entered);
});
