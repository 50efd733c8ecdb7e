import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { expectNothingLeft, proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { scratchFile, startReplicas } from '../support/replica';

const zookeeper = useZookeeper();

it('lets four processes hold one lock for 1.8 s each, with at most six failed creates', async () => {
  const proxy = await proxyTo(zookeeper());
  const replicas = await startReplicas(4, { connect: proxy.connect, rootPath: '/mylock' });
  const before = proxy.failedCreates;
  const holds = await Promise.all(
    replicas.map((replica) =>
      replica.run(({ locks, now, sleep }) =>
        locks.withLock('lock1', async () => ({ start: now(), end: await sleep(1800).then(now) })),
      ),
    ),
  );
  holds.sort((a, b) => a.start - b.start);
  for (const index of [1, 2, 3]) expect(holds[index]!.start).toBeGreaterThan(holds[index - 1]!.end);
  expect(proxy.failedCreates - before).toBeLessThanOrEqual(6);
});

it('loses no update from 3 processes with 50 callers each, and does without the lock', async () => {
  const replicas = await startReplicas(3, { connect: zookeeper().connect });
  const count = async (isLocked: boolean) => {
    const file = scratchFile('0');
    await Promise.all(
      replicas.map((replica) =>
        replica.run(
          async ({ locks, read, write, sleep }, { file, isLocked }) => {
            const increment = async () => write(file, await sleep(0, String(Number(read(file)) + 1)));
            const caller = async () => {
              for (let round = 0; round < 10; round++) await (isLocked ? locks.withLock('n', increment) : increment());
            };
            await Promise.all(Array.from({ length: 50 }, caller));
          },
          { file, isLocked },
        ),
      ),
    );
    return Number(readFileSync(file, 'utf8'));
  };
  expect(await count(true)).toBe(1500);
  expect(await count(false)).toBeLessThan(1500);
});

it('lets another process in while local callers never stop coming', async () => {
  const [busy] = await startReplicas(1, { connect: zookeeper().connect });
  await busy!.run(({ locks }) => {
    const caller = async () => {
      for (;;) await locks.withLock('hot', () => {});
    };
    for (let count = 0; count < 8; count++) void caller();
  });
  const { locks } = await startApp({ connect: zookeeper().connect });
  for (let round = 0; round < 10; round++) expect(await locks.withLock('hot', () => round)).toBe(round);
});

it('serves 200 fair waiters in 4 processes in arrival order, past some that give up or are killed', async () => {
  const file = scratchFile();
  const replicas = await startReplicas(5, { connect: zookeeper().connect });
  const victim = replicas.pop()!;
  const { locks } = await startApp({ connect: zookeeper().connect });
  const first = await locks.acquire('fair', { fair: true });
  const queued = async () => (await locks.inspect('fair')).waiters.length;
  const expected: number[] = [];
  const enqueue = (replica: typeof victim, ticket: number, waitTimeout = Infinity) =>
    replica.run(
      ({ locks, append }, { file, ticket, waitTimeout }) =>
        locks.withLock('fair', () => append(file, `${ticket} `), { fair: true, waitTimeout }),
      { file, ticket, waitTimeout },
    );
  const waits: Promise<unknown>[] = [];
  let doomed = 0;
  for (let ticket = 0; expected.length < 200; ticket++) {
    // Not round-robin, or a process's own order would be enough to get it right.
    const replica = replicas[(ticket * ticket + (ticket >> 2)) % 4]!;
    if (ticket % 40 === 17) await expect(enqueue(replica, ticket, 20)).rejects.toThrow('LockTimeoutError');
    else if (ticket % 10 === 5) {
      void enqueue(victim, ticket);
      doomed++;
    } else {
      waits.push(enqueue(replica, ticket));
      expected.push(ticket);
    }
    await expect.poll(queued, { interval: 1 }).toBe(expected.length + doomed);
  }
  await victim.kill();
  await first.release();
  await Promise.all(waits);
  expect(readFileSync(file, 'utf8').trim().split(' ').map(Number)).toEqual(expected);
  await expectNothingLeft(zookeeper());
}, 120_000);

it('never deadlocks on [a, b] against [b, a], and keeps the total', async () => {
  const files = { a: scratchFile('1000'), b: scratchFile('1000') };
  const replicas = await startReplicas(3, { connect: zookeeper().connect });
  await Promise.all(
    replicas.map((replica, index) =>
      replica.run(
        async ({ locks, read, write, sleep }, { files, fair }) => {
          const transfer = async (from: 'a' | 'b', to: 'a' | 'b', amount: number) => {
            for (let round = 0; round < 25; round++) {
              const move = async () => {
                const balances = [Number(read(files[from])), Number(read(files[to]))] as const;
                write(files[from], String(balances[0] - amount));
                write(files[to], await sleep(0, String(balances[1] + amount)));
              };
              await locks.withLock([from, to], move, { fair });
            }
          };
          await Promise.all([transfer('a', 'b', 3), transfer('b', 'a', 1), transfer('b', 'a', 1)]);
        },
        { files, fair: index === 0 },
      ),
    ),
  );
  expect([files.a, files.b].map((file) => readFileSync(file, 'utf8'))).toEqual(['925', '1075']);
});

it('never has more holders than permits across processes', async () => {
  const replicas = await startReplicas(3, { connect: zookeeper().connect });
  const holds = await Promise.all(
    times(60, (index) =>
      replicas[index % 3]!.run(({ locks, now, sleep }) =>
        locks.withLock('pool', async () => ({ start: now(), end: await sleep(100).then(now) }), { permits: 4 }),
      ),
    ),
  );
  const crowds = holds.map((hold) => holds.filter(({ start, end }) => start <= hold.start && hold.start < end).length);
  expect(Math.max(...crowds)).toBe(4);
});

it('lets a distant caller past a near process whose callers never stop', async () => {
  const [near] = await startReplicas(1, { connect: zookeeper().connect });
  await near!.run(({ locks, sleep }) => {
    const caller = async () => {
      for (;;) await locks.withLock('hot', () => sleep(20));
    };
    for (let count = 0; count < 4; count++) void caller();
  });
  const proxy = await proxyTo(zookeeper());
  proxy.latency = 40;
  const { locks } = await startApp({ connect: proxy.connect, waitTimeout: 5000 });
  for (let round = 0; round < 5; round++) expect(await locks.withLock('hot', () => round)).toBe(round);
});
