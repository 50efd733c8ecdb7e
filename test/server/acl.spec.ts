import { createHash } from 'node:crypto';
import { expect, it, onTestFinished } from 'vitest';
import { startZookeeper } from '../../scripts/zookeeper/launcher';
import { failureOf, proxyTo, startApp, times } from '../support/fixtures';
import { intervalJob } from '../support/interval-job';
import { Code, NodeKind, startOutsider } from '../support/outsider';
import { clientPidsOf, startReleasedReplica } from '../support/replica';
import { ca, mutual, useSecureZookeeper } from '../support/secure';
import { createWithAcl } from '../support/create-with-acl';

const zookeeper = useSecureZookeeper({ clientCa: ca });
const auth = { username: 'shop', password: 'hunter2' };
const adminAuth = { username: 'admin', password: 'sesame' };
const entryOf = ({ username, password }, rights = 'cdrwa', hash = 'sha1') =>
  `digest:${username}:${createHash(hash).update(`${username}:${password}`).digest('base64')}:${rights}`;
const [OURS, ADMINS] = [entryOf(auth), entryOf(adminAuth)];
const start = (rootPath: string, options = {}, metadata = {}) =>
  startApp({ connect: zookeeper().connect, auth, rootPath, ...options }, metadata);
const startAdmin = () => startOutsider(zookeeper().connect, adminAuth);

async function startWithJob(rootPath: string, options = {}) {
  const { metadata, runs } = intervalJob();
  const started = await start(rootPath, options, metadata);
  await expect.poll(runs).toBeGreaterThan(1);
  return started;
}

it("keeps an administrator's root, and gives its ACL to folders and records", async () => {
  const admin = await startAdmin();
  const acl = [ADMINS, OURS, 'ip:10.0.0.0/8:r'];
  await createWithAcl(zookeeper().connect, '/made', acl);
  const { locks } = await startWithJob('/made');
  await locks.acquire('q', { fair: true });
  for (const path of ['', '/q', '/.ticks', '/.ticks/job#Jobs.run']) {
    await expect.poll(() => admin.getAcl(`/made${path}`)).toEqual(acl);
  }
  await admin.setAcl('/made', OURS, ADMINS);
  await locks.acquire('later', { fair: true });
  await expect.poll(() => admin.getAcl('/made/later')).toEqual([OURS, ADMINS]);
});

it('keeps the ACL of a root that an administrator makes anew just as we have found it open', async () => {
  const [admin, proxy] = await Promise.all([startAdmin(), proxyTo(zookeeper())]);
  await admin.create('/anew', NodeKind.Persistent);
  // Holds back all that follows the read of the ACL.
  let sinceRead = 0;
  proxy.throttles = () => proxy.requests.getACL > 0 && sinceRead++ > 0;
  const starting = start('/anew', { connect: proxy.connect });
  await expect.poll(() => sinceRead).toBeGreaterThan(2);
  await admin.delete('/anew');
  await createWithAcl(zookeeper().connect, '/anew', [ADMINS, OURS]);
  proxy.throttles = () => false;
  await starting;
  expect(await admin.getAcl('/anew')).toEqual([ADMINS, OURS]);
});

it('keeps the ACLs of nodes under the root, even where it may change them', async () => {
  const admin = await startAdmin();
  const theirs = [ADMINS, OURS, 'world:anyone:r'];
  await createWithAcl(zookeeper().connect, '/kept', [ADMINS, OURS]);
  const paths = ['/kept/folder', '/kept/.ticks', '/kept/.ticks/job#Jobs.run'];
  for (const path of paths) await createWithAcl(zookeeper().connect, path, [...theirs, `ip:10.0.0.${path.length}:r`]);
  await createWithAcl(zookeeper().connect, '/kept/plain', theirs, NodeKind.Ephemeral);
  const readAll = () => Promise.all([...paths, '/kept/plain'].map(admin.getAcl));
  const before = await readAll();

  const { locks } = await startWithJob('/kept');
  await locks.acquire('folder', { fair: true });
  expect(await locks.tryAcquire('plain', { fair: true })).toBeNull();
  // Its ACL follows those that the calls above would have set.
  await locks.acquire('last', { fair: true });
  await expect.poll(() => admin.getAcl('/kept/last')).toEqual([ADMINS, OURS]);
  expect(await readAll()).toEqual(before);
});

it('works without the right to read the whole ACL, and says what that costs', async () => {
  await createWithAcl(zookeeper().connect, '/masked', [ADMINS, entryOf(auth, 'cdrw'), 'x509:CN=ops:r']);
  const { locks, logs } = await startWithJob('/masked');
  await locks.acquire('q', { fair: true });
  const us = await startOutsider(zookeeper().connect, auth);
  await expect.poll(() => us.getAcl('/masked/q')).toEqual(['x509:CN=ops:r', OURS]);
  expect(logs.filter((line) => line.includes('the "a" right'))).toHaveLength(1);
});

it('does not let a client certificate stand in for the password', async () => {
  const secure = { connect: zookeeper().secureConnect, tls: mutual };
  await start('/both', secure);
  const error = await failureOf(start('/both', { ...secure, auth: { ...auth, password: 'wrong' } }));
  expect(error.message).toContain('are wrong or missing');
  const us = await startOutsider(zookeeper().connect, auth);
  expect([await us.getAcl('/both'), await us.children('/both')]).toEqual([[OURS], ['.ticks']]);
});

it('uses a root that is granted to its certificate', async () => {
  const acl = [ADMINS, 'x509:CN=shop:cdrwa'];
  await createWithAcl(zookeeper().connect, '/x509', acl);
  const { locks } = await start('/x509', { connect: zookeeper().secureConnect, tls: mutual, auth: undefined });
  await locks.acquire('q', { fair: true });
  const admin = await startAdmin();
  await expect.poll(() => admin.getAcl('/x509/q')).toEqual(acl);
});

it('restricts the root on a server with another digest algorithm', async () => {
  const ensemble = await startZookeeper({ jvmArgs: ['-Dzookeeper.DigestAuthenticationProvider.digestAlg=SHA-256'] });
  onTestFinished(() => ensemble.stop());
  await start('/locks', { connect: ensemble.connect });
  const us = await startOutsider(ensemble.connect, auth);
  expect(await us.getAcl('/locks')).toEqual([entryOf(auth, 'cdrwa', 'sha256')]);
});

it.each(['released', 'current'])('works beside the released build, when the %s one made the root', async (first) => {
  const rootPath = `/${first}`;
  if (first === 'current') await start(rootPath);
  const released = await startReleasedReplica({ connect: zookeeper().connect, auth, rootPath });
  const { locks } = await start(rootPath);
  for (const kind of [{}, { fair: true }]) {
    const tryReleased = () =>
      released.run(async ({ locks: theirs }, options) => {
        const lock = await theirs.tryAcquire('a', options);
        await lock?.release();
        return lock !== null;
      }, kind);
    expect(await locks.withLock('a', tryReleased, kind)).toBe(false);
    await expect.poll(tryReleased).toBe(true);
  }
  expect((await (await startOutsider(zookeeper().connect)).create(`${rootPath}/a`)).code).toBe(Code.NoAuth);
});

it('restricts a folder whose create lost its reply', async () => {
  const proxy = await proxyTo(zookeeper());
  const { locks } = await start('/lost', { connect: proxy.connect });
  const dropped = proxy.dropNextReply('create');
  await locks.acquire('warm', { fair: true });
  await dropped;
  const us = await startOutsider(zookeeper().connect, auth);
  await expect.poll(() => us.getAcl('/lost/warm')).toEqual([OURS]);
});

it('keeps its locks when a read of an ACL loses its connection, and is left with one child', async () => {
  const proxy = await proxyTo(zookeeper());
  const { locks, states } = await start('/first', { connect: proxy.connect });
  const held = await locks.acquire('a');
  const dropped = proxy.dropNextReply('getACL');
  await locks.acquire('a', { rootPath: '/second' });
  await dropped;
  await held.assertHeld();
  expect(states()).toEqual(['connected']);
  await expect.poll(() => clientPidsOf(process.pid)).toHaveLength(1);
});

it('lets two users without the right to read the ACL share a queue, as during a change of password', async () => {
  const next = { username: 'shop2', password: 'hunter3' };
  await createWithAcl(zookeeper().connect, '/rolling', [ADMINS, entryOf(auth, 'cdrw'), entryOf(next, 'cdrw')]);
  await createWithAcl(zookeeper().connect, '/rolling/.ticks', [ADMINS, OURS, entryOf(next)]);
  const proxy = await proxyTo(zookeeper());
  const [before, after] = [
    await start('/rolling', { connect: proxy.connect }),
    await start('/rolling', { auth: next }),
  ];
  const held = await Promise.all(times(50, (index) => before.locks.acquire(`q${index}`, { shared: true })));
  // The scratch node by which it learns its own entry is the only one that it deletes, and is made once.
  await expect.poll(() => proxy.requests.delete).toBe(1);
  await held[0]!.assertHeld();
  await held[0]!.assertHeld();
  expect(await after.locks.withLock('q0', () => 'read', { shared: true, waitTimeout: 2000 })).toBe('read');
  expect(proxy.requests.delete).toBe(1);
});

it('says so at boot when the server admits one connection and not a second', async () => {
  const server = await startZookeeper({ config: { maxClientCnxns: 1 } });
  onTestFinished(() => server.stop());
  const error = await failureOf(start('/limited', { connect: server.connect }));
  expect(error.message).toContain('ACLs are read over a second connection, which failed');
});
