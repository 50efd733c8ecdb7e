import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { inspect, promisify } from 'node:util';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Relay } from '../../dist/zookeeper/child/relay';
import { Authority, toPfx } from '../../scripts/zookeeper/certificates';
import { expectNothingLeft, failureOf, startApp } from '../support/fixtures';
import { clientPidsOf, scratchFile, startReplica } from '../support/replica';
import { authority, ca, mutual, useSecureZookeeper } from '../support/secure';

const zookeeper = useSecureZookeeper({ clientCa: ca });
const serverOnly = useSecureZookeeper({ stock: true });
const start = (options = {}) => startApp({ connect: zookeeper().secureConnect, tls: mutual, ...options });
// No test has the time to wait this out, so a boot must fail, and a lock be freed, without it.
const FOR_EVER = { connectTimeout: 'Infinity', sessionTimeout: 60_000 };

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

/** Passes bytes on without reading them. */
async function tapTo(port: number) {
  const sockets: Socket[] = [];
  const sent: Buffer[][] = [];
  const server = createServer({ noDelay: true }, (client) => {
    const chunks: Buffer[] = [];
    sockets.push(client.on('data', (chunk: Buffer) => chunks.push(chunk)));
    sent.push(chunks);
    pipeline(client, connect(port, '127.0.0.1'), client, () => {});
  });
  const cut = () => sockets.forEach((socket) => socket.destroy());
  return { connect: `localhost:${await listen(server)}`, cut, streams: () => sent.map((each) => Buffer.concat(each)) };
}

it('locks with a server certificate alone, and excludes a client of the plain port', async () => {
  const secure = await startApp({ connect: serverOnly().secureConnect, tls: { ca } });
  const plain = await startApp({ connect: serverOnly().connect });
  await secure.locks.withLock('a', async () => expect(await plain.locks.tryAcquire('a')).toBeNull());
  expect(await plain.locks.withLock('a', () => 1)).toBe(1);
});

it.each([
  ['Buffers', () => ({ ca: [Buffer.from(ca)], cert: Buffer.from(mutual.cert), key: Buffer.from(mutual.key) })],
  ['a PKCS#12 file', () => ({ ca, pfx: toPfx(mutual, 'hunter2'), passphrase: 'hunter2' })],
])('locks with a client certificate in %s', async (_, tls) => {
  const { locks } = await start({ tls: tls() });
  expect(await locks.withLock('a', () => 1)).toBe(1);
});

it("trusts the system's certificates if the application does", async () => {
  vi.stubEnv('SSL_CERT_FILE', scratchFile(ca));
  vi.stubEnv('NODE_OPTIONS', '--use-openssl-ca');
  onTestFinished(() => void vi.unstubAllEnvs());
  const { locks } = await startApp({ connect: serverOnly().secureConnect, tls: true });
  expect(await locks.withLock('a', () => 1)).toBe(1);
});

it('checks the name that was given, or else "servername"', async () => {
  const byAddress = { connect: `127.0.0.1:${zookeeper().securePort}`, ...FOR_EVER };
  expect((await failureOf(start(byAddress))).message).toContain('its certificate is for another name');
  await start({ ...byAddress, tls: { ...mutual, servername: 'localhost' } });
});

it.each([
  ['is for the address alone', () => authority.issue('zk', 'IP:127.0.0.1,IP:::1'), 'is for another name'],
  ['has expired', () => authority.issue('localhost', undefined, -1), 'has expired'],
  ['is from another authority', () => new Authority('Other').issue('localhost'), 'is not trusted'],
])('sends nothing to a server whose certificate %s', async (_, identity, cause) => {
  vi.stubEnv('NODE_TLS_REJECT_UNAUTHORIZED', '0');
  vi.stubEnv('NODE_NO_WARNINGS', '1');
  onTestFinished(() => void vi.unstubAllEnvs());
  const received: Buffer[] = [];
  const server = createTlsServer(identity(), (socket) =>
    socket.on('data', (data) => received.push(data)).on('error', Object),
  );
  // One address, whether or not localhost has two here.
  const options = { connect: `127.0.0.1:${await listen(server)}`, tls: { ca, servername: 'localhost' } };
  expect((await failureOf(start({ ...options, ...FOR_EVER }))).message).toContain(`its certificate ${cause}`);
  expect(received).toEqual([]);
});

it.each([
  ['no "tls"', () => undefined, 'the port expects TLS. Set the "tls" option'],
  ['no client certificate', () => ({ ca }), 'requires a client certificate'],
  ['one that has expired', () => ({ ca, ...authority.issue('shop', undefined, -1) }), 'our client certificate expired'],
  ['one of another authority', () => ({ ca, ...new Authority('Other').issue('shop') }), 'not accept our client'],
])('fails the boot at once with %s', async (_, tls, cause) => {
  const given = tls();
  const options = {
    connect: `127.0.0.1:${zookeeper().securePort}`,
    tls: given && { ...given, servername: 'localhost' },
  };
  expect((await failureOf(start({ ...options, ...FOR_EVER }))).message).toContain(cause);
});

it('boots past one server whose certificate has expired', async () => {
  const port = await listen(createTlsServer(authority.issue('localhost', undefined, -1)));
  const slow = await tapTo(zookeeper().securePort);
  const cutting = setInterval(slow.cut, 1);
  onTestFinished(() => clearInterval(cutting));
  const starting = start({ connect: [`localhost:${port}`, slow.connect], connectTimeout: Infinity });
  // A second attempt shows that a whole round has failed.
  await expect.poll(() => slow.streams().length).toBeGreaterThan(1);
  clearInterval(cutting);
  await starting;
});

it('never falls back to plain text', async () => {
  const tap = await tapTo(zookeeper().servers[0]!.port);
  const { logs, locks } = await start({ connect: tap.connect, lazyConnect: true });
  await failureOf(locks.acquire('a', { waitTimeout: 0 }));
  await expect.poll(() => tap.streams().filter(({ length }) => length).length).toBeGreaterThan(3);
  const TLS_HANDSHAKE = 0x16;
  expect(tap.streams().filter((stream) => stream.length > 0 && stream[0] !== TLS_HANDSHAKE)).toEqual([]);
  const error = await failureOf(locks.acquire('a', { waitTimeout: 0 }));
  expect(error.detail).toContain('the port is not its "secureClientPort"');
  expect(logs.join()).not.toContain('onnected to');
});

it('keeps a lock over a reconnect', async () => {
  const tap = await tapTo(zookeeper().securePort);
  const { locks, states } = await start({ connect: tap.connect });
  const held = await locks.acquire('kept');
  tap.cut();
  await expect.poll(() => states().slice(-2)).toEqual(['disconnected', 'connected']);
  await held.assertHeld();
  expect(Buffer.concat(tap.streams()).includes('kept')).toBe(false);
});

it('frees a lock at once on kill -9, and on app.close()', async () => {
  const replica = await startReplica({ connect: zookeeper().secureConnect, tls: mutual, ...FOR_EVER });
  await replica.run(({ locks }) => locks.acquire('a').then(() => 'held'));
  const { app, locks } = await start(FOR_EVER);
  expect(await locks.tryAcquire('a')).toBeNull();
  await replica.kill();
  await locks.acquire('a', { waitTimeout: 10_000 });
  await app.close();
  await expectNothingLeft(zookeeper());
});

it('shows the key in no log, handle or process listing', async () => {
  const { locks, logs } = await start();
  const held = await locks.acquire('a');
  const environments = clientPidsOf(process.pid).map((pid) => execFileSync('ps', ['eww', String(pid)]).toString());
  const printed = inspect([logs, locks, held], { depth: null, showHidden: true, maxStringLength: null });
  expect(environments.join()).toContain('PATH=');
  expect(printed + environments.join()).not.toContain(mutual.key.split('\n')[2]);
});

it('relays only the connection that has the one-time password, and only once', async () => {
  const received: Buffer[] = [];
  let dialled = 0;
  const server = createTlsServer(authority.issue('localhost'), (socket) =>
    socket.on('data', (data) => (received.push(data), socket.end())),
  );
  const port = await listen(server.on('connection', () => dialled++));
  const relay = await Relay.start(mutual);
  const present = async (password: string) => {
    const socket = connect(Number(relay.endpoint.split(':')[1]), '127.0.0.1').resume();
    socket.write(Buffer.from(password.padStart(96, '0'), 'hex'));
    await once(socket, 'close');
  };
  const sessionPassword = 'ab'.repeat(16);
  await present('');
  const password = relay.admit({ host: { name: 'localhost', port }, ip: '127.0.0.1' }, sessionPassword);
  await present('');
  await present(sessionPassword);
  expect(dialled).toBe(0);
  await present(password);
  await present(password);
  expect([dialled, Buffer.concat(received).toString('hex')]).toEqual([1, sessionPassword.padStart(96, '0')]);
});

it('works from the command line', async () => {
  const pfx = scratchFile(toPfx(mutual, 'hunter2') as never);
  const run = (flags: string[], env = {}) =>
    promisify(execFile)(process.execPath, ['dist/cli/main.js', 'run', 'a', ...flags, '--', 'echo', 'held'], {
      env: { ...process.env, ZOOKEEPER_CONNECT: `127.0.0.1:${zookeeper().securePort}`, ...env },
    }).catch((error) => error);
  const trust = ['--tls-ca', scratchFile(ca), '--tls-servername', 'localhost'];
  const key = scratchFile(mutual.key);
  const [withPem, withPfx, locked, swapped, without] = await Promise.all([
    run([...trust, '--tls-cert', scratchFile(mutual.cert), '--tls-key', key]),
    run([...trust, '--tls-pfx', pfx], { ZOOKEEPER_TLS_PASSPHRASE: 'hunter2' }),
    run([...trust, '--tls-pfx', pfx]),
    run(['--tls-cert', key, '--tls-key', key]),
    run([]),
  ]);
  expect([withPem.stdout, withPfx.stdout]).toEqual(['held\n', 'held\n']);
  expect(locked).toMatchObject({ code: 64, stderr: expect.stringContaining('"passphrase" is wrong or missing') });
  expect(swapped.code).toBe(64);
  expect(swapped.stderr).not.toContain(readFileSync(key, 'utf8').split('\n')[2]);
  expect(without).toMatchObject({ code: 69, stderr: expect.stringContaining('the port expects TLS') });
});

it('connects by a name with a final dot, as Kubernetes users write it', async () => {
  const { locks } = await start({ tls: { ...mutual, servername: 'localhost.' } });
  expect(await locks.withLock('dotted', () => 1)).toBe(1);
});
