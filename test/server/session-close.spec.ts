import { describe, expect, it } from 'vitest';
import { aborted, proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { startSession } from '../support/link';
import { Code, NodeKind, startOutsider } from '../support/outsider';
import { clientPidsOf, isRunning, startReplica } from '../support/replica';

const zookeeper = useZookeeper({ stock: true });
// Far below the session timeout, after which the nodes would go anyway.
const SOON = { timeout: 3000 };

async function expectNoNodesSoon() {
  await expect.poll(async () => (await zookeeper().stats()).ephemerals, SOON).toBe(0);
}

describe.each([0, 50])('over a link of %i ms, a busy application ends its session', (latency) => {
  it.each(['kill -9', 'app.close()'])('on %s', async (ending) => {
    const proxy = await proxyTo(zookeeper());
    proxy.latency = latency;
    const replica = await startReplica({ connect: proxy.connect, shutdownTimeout: 0 });
    const [client] = clientPidsOf(replica.pid);
    await replica.run(async ({ locks }) => {
      await locks.acquire('held');
      const loop = async (name: string) => {
        for (;;) await locks.withLock(name, () => {});
      };
      for (let caller = 0; caller < 1000; caller++) loop(`name${caller}`).catch(() => {});
    });
    await expect.poll(() => proxy.requests.delete).toBeGreaterThan(1000);
    await (ending === 'kill -9' ? replica.kill() : replica.run(({ app }) => app.close()));
    await expectNoNodesSoon();
    await expect.poll(() => isRunning(client!), SOON).toBe(false);
  });
});

it('ends the session without sending a large backlog first', async () => {
  const proxy = await proxyTo(zookeeper());
  proxy.latency = 50;
  const { connection, session } = await startSession(proxy.connect);
  void times(50_000, (index) => session.send(['create', `/n${index}`, '', NodeKind.Ephemeral]));
  await expect.poll(() => proxy.requests.create).toBeGreaterThan(600);
  await connection.close('done');
  await expectNoNodesSoon();
  expect(proxy.requests.create).toBeLessThan(25_000);
});

it('ends the session when the request to do so is lost', async () => {
  const proxy = await proxyTo(zookeeper());
  const outsider = await startOutsider(zookeeper().connect);
  const { connection, session } = await startSession(proxy.connect);
  await session.persist(['create', '/lost-close', '', NodeKind.Ephemeral]);
  await Promise.all([proxy.dropNextRequest('closeSession'), connection.close('done')]);
  await expect.poll(async () => (await outsider.get('/lost-close')).code, SOON).toBe(Code.NoNode);
});

it('ends the session of an application that is killed while it is reconnecting', async () => {
  const proxy = await proxyTo(zookeeper());
  const replica = await startReplica({ connect: proxy.connect });
  await replica.run(({ locks }) => locks.acquire('held').then(() => {}));
  proxy.refuse();
  await replica.run(({ locks }) => locks.tryAcquire('other').catch(() => {}));
  await replica.kill();
  proxy.heal();
  await expectNoNodesSoon();
});

it('leaves no process behind when no server can be told', async () => {
  const proxy = await proxyTo(zookeeper());
  const replica = await startReplica({ connect: proxy.connect, sessionTimeout: 4000 });
  const [client] = clientPidsOf(replica.pid);
  proxy.refuse();
  await replica.kill();
  await expect.poll(() => isRunning(client!), { interval: 200 }).toBe(false);
});

it('ends the session when it is closed just after its child has died', async () => {
  const others = clientPidsOf(process.pid);
  const { app, locks } = await startApp({ connect: zookeeper().connect });
  const held = await locks.acquire('orphaned');
  process.kill(
    clientPidsOf(process.pid).find((pid) => !others.includes(pid))!,
    'SIGKILL',
  );
  await aborted(held.signal);
  await app.close();
  await expectNoNodesSoon();
});
