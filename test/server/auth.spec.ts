import { execFileSync } from 'node:child_process';
import { inspect } from 'node:util';
import { expect, it } from 'vitest';
import { failureOf, proxyTo, startApp, useZookeeper } from '../support/fixtures';
import { intervalJob } from '../support/interval-job';
import { Code, NodeKind, startOutsider } from '../support/outsider';

const zookeeper = useZookeeper();
const auth = { username: 'shop', password: 'hunter:2 ü' };
const start = (options = {}) => startApp({ connect: zookeeper().connect, auth, ...options });

it('keeps a client without the credentials from creating or deleting locks and entries', async () => {
  const { locks } = await start();
  const outsider = await startOutsider(zookeeper().connect);
  expect((await outsider.delete('/locks')).code).toBe(Code.NotEmpty);
  const held = [await locks.acquire('a'), await locks.acquire('q', { fair: true })];
  await locks.acquire('a', { rootPath: '/per/call' });
  const entry = (await locks.inspect('q')).holders[0]!.node;
  await expect.poll(async () => (await outsider.get('/locks/q')).code).toBe(Code.NoAuth);
  const replies = await Promise.all([
    outsider.create('/locks/b'),
    outsider.create('/locks/q/x-lock-', NodeKind.EphemeralSequential),
    outsider.create('/per/call/b'),
    ...['/locks/a', entry, '/locks/.ticks', '/per/call/a'].map(outsider.delete),
  ]);
  expect(new Set(replies.map(({ code }) => code))).toEqual(new Set([Code.NoAuth]));
  for (const lock of held) await lock.assertHeld();
});

it('restricts a root that was there before', async () => {
  const outsider = await startOutsider(zookeeper().connect);
  await outsider.create('/older', NodeKind.Persistent);
  await start({ rootPath: '/older' });
  expect((await outsider.create('/older/a')).code).toBe(Code.NoAuth);
});

it('cannot be revoked without the credentials, and mends data that was overwritten', async () => {
  const { locks } = await start();
  const outsider = await startOutsider(zookeeper().connect);
  const held = await locks.acquire('a');
  const { stat, data } = await outsider.get('/locks/a');
  expect((await outsider.create(`/locks/.revoke-${stat!.czxid}`)).code).toBe(Code.NoAuth);
  expect((await outsider.send(['set', '/locks/a', '{"revoked":true}', -1])).code).toBe(Code.Ok);
  await expect.poll(async () => (await outsider.get('/locks/a')).data).toBe(data);
  await held.assertHeld();
  await (await start()).locks.revoke('a');
  expect(held.signal.aborted).toBe(true);
});

it('protects tick records', async () => {
  const { metadata, runs } = intervalJob();
  await startApp({ connect: zookeeper().connect, auth }, metadata);
  await expect.poll(runs).toBeGreaterThan(0);
  const outsider = await startOutsider(zookeeper().connect);
  const record = '/locks/.ticks/job#Jobs.run';
  expect((await outsider.send(['set', record, '', -1])).code).toBe(Code.NoAuth);
  expect((await outsider.delete(record)).code).toBe(Code.NoAuth);
});

it('authenticates again after a reconnect', async () => {
  const proxy = await proxyTo(zookeeper());
  const { locks, states } = await start({ connect: proxy.connect });
  proxy.cut();
  await expect.poll(states).toEqual(['connected', 'disconnected', 'connected']);
  expect(await locks.withLock('a', () => 1)).toBe(1);
});

it.each([{ ...auth, password: 'hunter3' }, undefined])('fails at boot with the credentials %j', async (wrong) => {
  await start();
  const error = await failureOf(start({ auth: wrong }));
  expect(error.message).toContain('the credentials in the "auth" option are wrong or missing');
  expect(inspect(error, { depth: null })).not.toContain('hunter');
});

it('shows the password in no log, handle or process listing', async () => {
  const { locks, logs } = await start();
  const held = await locks.acquire('a');
  const pending = await locks.withLock('b', () => [Promise.resolve()]);
  const printed = inspect([logs, locks, held, pending], { depth: null, showHidden: true }) + JSON.stringify(held);
  expect(printed + execFileSync('ps', ['-Aww', '-o', 'args=']).toString()).not.toContain(auth.password);
});

it('keeps its lease while ZooKeeper refuses its writes elsewhere', async () => {
  await start();
  const { locks } = await startApp({ connect: zookeeper().connect, rootPath: '/mine', sessionTimeout: 2000 });
  const held = await locks.acquire('a');
  for (const until = Date.now() + 2500; Date.now() < until;) {
    expect((await failureOf(locks.acquire('a', { rootPath: '/locks' }))).detail).toContain('NoAuth');
  }
  expect(held.signal.aborted).toBe(false);
});

it('says so when its delete is refused', async () => {
  const { locks } = await startApp({ connect: zookeeper().connect, rootPath: '/upgraded' });
  // Nest's logger is global, so the newer application records the older one's lines.
  const { logs } = await locks.withLock('a', () => start({ rootPath: '/upgraded' }));
  await expect.poll(() => logs.join()).toContain('A lock could not be released. ZooKeeper answered NoAuth');
});

it('waits for a node that it may not read', async () => {
  const { locks } = await startApp({ connect: zookeeper().connect, rootPath: '/open' });
  const other = await startOutsider(zookeeper().connect, auth);
  await other.create('/open/a');
  await other.setAcl('/open/a', 'auth::cdrwa');
  const waiting = locks.withLock('a', () => 1);
  expect(await locks.tryAcquire('a')).toBeNull();
  await other.delete('/open/a');
  expect(await waiting).toBe(1);
});
