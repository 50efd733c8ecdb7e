import { type Lock, LockLostError, type LockOptions, LockUnavailableError } from 'nestjs-zookeeper-lock';
import { describe, expect, it } from 'vitest';
import { aborted, expectNothingLeft, failureOf, proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { Code, startOutsider } from '../support/outsider';
import { clientPidsOf, isRunning, now, startReplica } from '../support/replica';

const zookeeper = useZookeeper();
const SHORT = { sessionTimeout: 2000 };
let rootCount = 0;

/** An application behind a proxy, and a rival with a direct link. */
async function startPair(options = {}) {
  const rootPath = `/faults${rootCount++}`;
  const proxy = await proxyTo(zookeeper());
  const rival = (await startApp({ connect: zookeeper().connect, rootPath })).locks;
  const others = clientPidsOf(process.pid);
  const app = await startApp({ connect: proxy.connect, rootPath, ...options });
  const clientPid = () => clientPidsOf(process.pid).find((pid) => !others.includes(pid))!;
  return { ...app, proxy, rival, rootPath, clientPid };
}

describe.each<[string, LockOptions]>([
  ['plain', {}],
  ['fair', { fair: true }],
  ['shared', { shared: true }],
])('a %s lock', (_, kind) => {
  it.each(['blackHole', 'refuse'] as const)('is told before another gets it (%s), and recovers', async (fault) => {
    const { locks, rival, proxy, states } = await startPair(SHORT);
    const held = await locks.acquire('a', kind);
    const told = aborted(held.signal).then(now);
    proxy[fault]();
    const successor = await rival.acquire('a');
    const takenAt = now();
    expect(await told).toBeLessThan(takenAt);
    await expect(locks.tryAcquire('b', kind)).rejects.toThrow(LockUnavailableError);
    await expect(locks.acquire('b', { ...kind, waitTimeout: 50 })).rejects.toThrow(LockUnavailableError);
    const waiting = locks.acquire('b', kind);
    await held.release();
    proxy.heal();
    await (await waiting).assertHeld();
    await successor.assertHeld();
    expect(states()).toEqual(['connected', 'disconnected', 'expired', 'connected']);
  });

  it('does not blame a holder when the link went silent during the wait', async () => {
    const { locks, rival, proxy } = await startPair({ sessionTimeout: 60_000 });
    const theirs = await rival.acquire('a');
    const waiting = locks.acquire('a', { ...kind, waitTimeout: Infinity });
    expect(await locks.tryAcquire('a', kind)).toBeNull();
    proxy.blackHole();
    await theirs.release();
    await expect(locks.tryAcquire('a', kind)).rejects.toThrow(LockUnavailableError);
    proxy.heal();
    await waiting;
  });

  it('survives a short disconnect, as holder and as waiter', async () => {
    const { locks, rival, proxy, states } = await startPair();
    const [held, theirs] = [await locks.acquire('a', kind), await rival.acquire('b', { fair: !!kind.fair })];
    const waiting = locks.acquire('b', kind);
    await expect.poll(async () => (await zookeeper().stats()).watches).toBeGreaterThanOrEqual(3);
    proxy.refuse();
    await expect.poll(states).toContain('disconnected');
    await theirs.release();
    proxy.heal();
    await (await waiting).assertHeld();
    await held.assertHeld();
    expect(held.signal.aborted).toBe(false);
  });

  it.each([
    ['dropNextReply', 'first'],
    ['dropNextReply', 'second'],
    ['dropNextRequest', 'first'],
    ['dropNextRequest', 'second'],
  ] as const)('is granted once after %s of a create, on its %s use', async (fault, use) => {
    const { locks, proxy } = await startPair();
    // In a queue, the first use begins with the create of the folder.
    if (use === 'second') await locks.withLock('a', () => {}, kind);
    const dropped = proxy[fault]('create');
    await locks.withLock('a', async () => expect((await zookeeper().stats()).ephemerals).toBe(1), kind);
    await dropped;
    await expectNothingLeft(zookeeper());
  });

  it('leaves no node when the caller gives up while the outcome of its create is unknown', async () => {
    const { locks, proxy, states } = await startPair();
    await locks.withLock('a', () => {}, kind);
    const controller = new AbortController();
    void proxy.dropNextReply('create').then(() => {
      proxy.refuse();
      controller.abort('gave up');
    });
    await expect(locks.acquire('a', { ...kind, signal: controller.signal })).rejects.toBe('gave up');
    expect((await zookeeper().stats()).ephemerals).toBe(1);
    proxy.heal();
    await expectNothingLeft(zookeeper());
    expect(states()).not.toContain('expired');
  });

  it('returns the result, and deletes in the background, when the delete is lost', async () => {
    const { locks, rival, proxy } = await startPair();
    void proxy.dropNextRequest('delete').then(() => proxy.refuse());
    expect(await locks.withLock('a', () => 'done', kind)).toBe('done');
    expect(await rival.tryAcquire('a')).toBeNull();
    proxy.heal();
    await rival.acquire('a');
  });

  it("does not delete a successor's node when the reply to its delete is lost", async () => {
    const { locks, rival, proxy } = await startPair();
    void proxy.dropNextReply('delete').then(() => proxy.refuse());
    await locks.withLock('a', () => {}, kind);
    const successor = await rival.acquire('a');
    proxy.heal();
    await expect.poll(() => locks.tryAcquire('a', kind).catch(String)).toBeNull();
    await successor.assertHeld();
  });

  it('notices that its node was deleted by hand, and spares the successor', async () => {
    const { locks, rival } = await startPair();
    const outsider = await startOutsider(zookeeper().connect);
    let successor!: Lock;
    const work = async (lock: Lock) => {
      await outsider.delete((await locks.inspect('a')).holders[0]!.node);
      successor = await rival.acquire('a');
      await aborted(lock.signal);
    };
    await expect(locks.withLock('a', work, kind)).rejects.toThrow('its node was deleted by someone else');
    await successor.assertHeld();
  });

  it.each(['SIGKILL', 'SIGSTOP'] as const)('is lost when the child process gets %s, and recovers', async (signal) => {
    const { locks, rival, clientPid } = await startPair(SHORT);
    const held = await locks.acquire('a', kind);
    const [pid, told] = [clientPid(), aborted(held.signal).then(now)];
    process.kill(pid, signal);
    await rival.withLock('a', async () => expect(now()).toBeGreaterThan(await told));
    expect(held.signal.reason).toBeInstanceOf(LockLostError);
    await locks.withLock('a', (lock) => lock.assertHeld(), kind);
    expect(isRunning(pid)).toBe(false);
  });
});

it("does not take a rival's node for its own when the reply to a failed create is lost", async () => {
  const { locks, rival, proxy } = await startPair();
  await rival.acquire('a');
  const dropped = proxy.dropNextReply('create');
  const attempt = locks.acquire('a', { waitTimeout: 2000 });
  await dropped;
  expect(await failureOf(attempt)).toMatchObject({ code: 'LOCK_TIMEOUT' });
});

it('does not hold the caller when its delete meets a black hole', async () => {
  const { locks, proxy, states } = await startPair({ sessionTimeout: 60_000 });
  expect(await locks.withLock('a', () => (proxy.blackHole(), 'done'))).toBe('done');
  await expect(locks.tryAcquire('b')).rejects.toThrow('ZooKeeper is not answering');
  expect(states()).toEqual(['connected']);
  proxy.heal();
  await expectNothingLeft(zookeeper());
});

it('ends a question that an outage holds up when its lock is released', async () => {
  const proxy = await proxyTo(zookeeper());
  const { locks } = await startApp({ connect: proxy.connect, rootPath: '/questions' });
  const held = await locks.acquire('a');
  proxy.refuse();
  // Never awaited: the run fails if that is an unhandled rejection.
  void held.fencingToken();
  await Promise.all([expect(held.assertHeld()).rejects.toThrow('it was released'), held.release()]);
  proxy.heal();
  await locks.withLock('a', () => {});
}, 20_000);

it('leaves a silent server for another without losing the lock', async () => {
  const proxies = [await proxyTo(zookeeper()), await proxyTo(zookeeper())];
  const { locks, states } = await startApp({ connect: proxies.map(({ connect }) => connect) });
  const held = await locks.acquire('a');
  const used = proxies.find(({ requests }) => requests.create > 0)!;
  used.blackHole();
  await expect.poll(states).toEqual(['connected', 'disconnected', 'connected']);
  // Whatever the old connection still holds arrives late, and must not end the session.
  used.heal();
  await held.assertHeld();
  expect(used.requests.closeSession).toBe(0);
});

it('issues rising tokens across hand-overs and the deletion of the root', async () => {
  const { locks, rootPath } = await startPair();
  const outsider = await startOutsider(zookeeper().connect);
  const tokens: bigint[] = [];
  const record = async (lock: Lock) => tokens.push(await lock.fencingToken());
  await Promise.all(times(5000, () => locks.withLock('a', record)));
  expect((await outsider.delete(rootPath)).code).toBe(Code.Ok);
  await locks.withLock('a', record, { fair: true });
  expect(tokens.filter((token, index) => token <= (tokens[index - 1] ?? 0n) || token >= 2n ** 63n)).toEqual([]);
});

it('holds 5,000 locks that are asked for at once without losing its lease', async () => {
  const { locks, states } = await startApp({ connect: zookeeper().connect, sessionTimeout: 4000 });
  const held = await Promise.all(times(5000, (index) => locks.acquire(`many${index}`)));
  await Promise.all(held.map((lock) => lock.release()));
  expect([states(), held.filter(({ signal }) => signal.aborted)]).toEqual([['connected'], []]);
});

describe('a replica', () => {
  it('keeps its lock while it blocks the event loop for three session timeouts', async () => {
    const replica = await startReplica({ connect: zookeeper().connect, ...SHORT });
    const { locks } = await startApp({ connect: zookeeper().connect });
    const finished = replica.run(({ locks, note, block, now }) =>
      locks.withLock('blocked', () => (note('holding'), block(6000), now())),
    );
    await expect.poll(() => replica.notes).toEqual(['holding']);
    expect(await locks.withLock('blocked', now)).toBeGreaterThan(await finished);
  });

  it('keeps its lock after a block during which more replies came than the pipe holds', async () => {
    const replica = await startReplica({ connect: zookeeper().connect, ...SHORT });
    const outcome = await replica.run(({ locks, block }) =>
      locks.withLock('flooded', async (lock) => {
        const checks = Array.from({ length: 3000 }, () => lock.assertHeld());
        await new Promise((sent) => process.nextTick(sent));
        block(3000);
        return (await Promise.all(checks)).length;
      }),
    );
    expect(outcome).toBe(3000);
  });

  it('loses its lock when it stalls beyond stallTimeout, and hands it to no local waiter', async () => {
    const replica = await startReplica({ connect: zookeeper().connect, stallTimeout: 500 });
    const { locks } = await startApp({ connect: zookeeper().connect });
    const [stalled, next] = [
      replica.run(({ locks, note, block }) => locks.withLock('stalled', () => (note('holding'), block(4000)))),
      replica.run(({ locks, now }) => locks.withLock('stalled', now)),
    ];
    await expect.poll(() => replica.notes).toEqual(['holding']);
    const releasedAt = await locks.withLock('stalled', () =>
      expect(stalled).rejects.toThrow('LockLostError').then(now),
    );
    expect(await next).toBeGreaterThan(releasedAt);
  });

  it('starts no handler on a grant that went stale while another handler blocked', async () => {
    const replica = await startReplica({ connect: zookeeper().connect, stallTimeout: 500 });
    const outcome = await replica.run(async ({ locks, block }) => {
      // The subscriber runs between the grant and the handler.
      const subscription = locks.events$.subscribe(() => (subscription.unsubscribe(), block(2000)));
      return locks.withLock('stale', (lock) => lock.assertHeld().then(() => 'held'));
    });
    expect(outcome).toBe('held');
  });

  it('frees its locks on kill -9 without waiting for the session timeout', async () => {
    const replica = await startReplica({ connect: zookeeper().connect, sessionTimeout: 60_000 });
    const { locks } = await startApp({ connect: zookeeper().connect });
    await replica.run(({ locks }) => locks.acquire('killed').then(() => {}));
    const [client] = clientPidsOf(replica.pid);
    const waiting = locks.acquire('killed', { waitTimeout: 20_000 });
    await replica.kill();
    await waiting;
    await expect.poll(() => isRunning(client!)).toBe(false);
  });

  it('cannot be revoked while frozen, and says so', async () => {
    const replica = await startReplica({ connect: zookeeper().connect });
    const { locks } = await startApp({ connect: zookeeper().connect });
    await replica.run(({ locks }) => locks.acquire('frozen').then(() => {}));
    process.kill(replica.pid, 'SIGSTOP');
    await expect(locks.revoke('frozen', { waitTimeout: 0 })).rejects.toThrow('did not respond');
    process.kill(replica.pid, 'SIGCONT');
    expect(await locks.revoke('frozen')).toMatchObject([{ pid: replica.pid }]);
  });
});

it('gets a new session from a server that comes back with no data', async () => {
  const { locks, logs } = await startApp({ connect: zookeeper().connect });
  const held = await locks.acquire('a');
  const server = zookeeper().servers[0]!;
  await server.kill();
  server.wipe();
  await server.start();
  await aborted(held.signal);
  await locks.withLock('a', (lock) => lock.assertHeld());
  const changes = logs.flatMap((line) => /^\w+ ZooKeeper \w+/.exec(line) ?? []);
  expect(changes).toEqual([
    'log ZooKeeper connected',
    'warn ZooKeeper disconnected',
    'warn ZooKeeper expired',
    'log ZooKeeper connected',
  ]);
});
