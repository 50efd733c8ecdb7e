import { expect, it, onTestFinished } from 'vitest';
import { type LaunchOptions, startZookeeper } from '../../scripts/zookeeper/launcher';
import { failureOf, startApp } from '../support/fixtures';

const auth = { username: 'shop', password: 'hunter2' };

async function launch(options: LaunchOptions = {}) {
  const ensemble = await startZookeeper(options);
  onTestFinished(() => ensemble.stop());
  return ensemble;
}

/** With no timeout, so it fails only if the cause is certain. */
async function bootError(connect: string, options = {}) {
  return (await failureOf(startApp({ connect, connectTimeout: Infinity, ...options }))).message;
}

/** What calls are told while nothing is certain. A boot that times out has the same words. */
async function expectWordOf(connect: string, cause: string) {
  const { locks, logs } = await startApp({ connect, lazyConnect: true });
  await expect.poll(async () => (await failureOf(locks.acquire('a', { waitTimeout: 0 }))).detail).toContain(cause);
  return logs;
}

it('says that SASL is not supported, also in the log of a lazy boot', async () => {
  const { connect } = await launch({
    jvmArgs: [
      '-Dzookeeper.sessionRequireClientSASLAuth=true',
      '-Dzookeeper.authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider',
    ],
  });
  const twice = [connect, connect.replace('127.0.0.1', '[::ffff:127.0.0.1]')].join();
  expect(await bootError(twice, { auth })).toContain('requires SASL, and SASL (Kerberos) is not supported');
  const { locks, logs } = await startApp({ connect, lazyConnect: true });
  const error = await failureOf(locks.acquire('a', { waitTimeout: Infinity }));
  expect(error.message).not.toContain('127.0.0.1');
  expect(logs.filter((line) => line.startsWith('error'))).toEqual([expect.stringMatching(/cannot be used.*SASL/)]);
});

it('asks for "auth" where the server requires it', async () => {
  const jvmArgs = ['-Dzookeeper.enforce.auth.enabled=true', '-Dzookeeper.enforce.auth.schemes=digest'];
  const { connect } = await launch({ jvmArgs });
  expect(await bootError(connect)).toContain('requires authentication. Set the "auth" option');
  const { locks } = await startApp({ connect, auth });
  expect(await locks.withLock('a', () => 1)).toBe(1);
});

it('names "maxClientCnxns", and a port where nothing listens', async () => {
  const ensemble = await launch({ config: { maxClientCnxns: 1 }, stock: true });
  const { app } = await startApp({ connect: ensemble.connect });
  const logs = await expectWordOf(ensemble.connect, 'more connections than "maxClientCnxns" allows');
  expect(logs.join()).toContain('maxClientCnxns');
  await app.close();
  await ensemble.servers[0]!.kill();
  await expectWordOf(ensemble.connect, 'ECONNREFUSED');
});

it('names local sessions that cannot hold a lock, and a lost quorum', async () => {
  const ensemble = await launch({ servers: 3, config: { localSessionsEnabled: 'true' } });
  expect(await bootError(ensemble.connect)).toContain('cannot hold the ephemeral nodes');
  await Promise.all(ensemble.servers.slice(1).map((server) => server.kill()));
  await expect.poll(() => ensemble.servers[0]!.mode()).toBeUndefined();
  await expectWordOf(ensemble.connect, 'has no quorum');
});
