import { createPrivateKey } from 'node:crypto';
import { inspect } from 'node:util';
import { expect, it } from 'vitest';
import { listDifferences, toSettings } from '../../lib/runtime/settings';
import { Authority, toPfx } from '../../scripts/zookeeper/certificates';

const authority = new Authority();
const { ca } = authority;
const { cert, key } = authority.issue('shop');
const read = (tls) => toSettings({ tls }).tls?.();
const encrypted = (type) =>
  createPrivateKey(key).export({ type, format: 'pem', cipher: 'aes-128-cbc', passphrase: 'hunter2' });

it('reads a flag', () => {
  expect([true, ' TRUE ', {}, false, 'false', undefined].map(read)).toEqual([
    {},
    {},
    {},
    undefined,
    undefined,
    undefined,
  ]);
});

it.each([
  ['a Buffer', (pem) => Buffer.from(pem)],
  ['spelled-out line ends', (pem) => `"${pem.replaceAll('\n', '\\n')}"`],
  ['one line', (pem) => pem.replaceAll('\n', ' ')],
  ['indented Windows lines', (pem) => `  ${pem.replaceAll('\n', '\r\n  ')}`],
])('reads PEM as %s', (_, mangle) => {
  expect(read({ ca: mangle(ca), cert: mangle(cert), key: mangle(key) })).toEqual({ ca, cert, key });
});

it.each(['pkcs8', 'sec1'])('takes an encrypted %s key', (type) => {
  const tls = { cert, key: encrypted(type), passphrase: 'hunter2' };
  expect(read(tls)).toEqual(tls);
});

it.each([
  ['expected true or false', ''],
  ['expected true or false', key],
  ['expected true, or an object', Buffer.from(key)],
  ['in "ca", expected the content of a PEM file', { ca: '/etc/ca.pem' }],
  ['in "ca", expected the content of a PEM file', { ca: '' }],
  ['in "ca", expected whole certificates', { ca: [] }],
  ['in "ca", expected whole certificates', { ca: ca.replace(/\n.*\n/, '\n') }],
  ['in "cert", expected whole certificates', { cert: key, key: cert }],
  ['"cert" and "key" go together', { key }],
  ['"key" is not the key of "cert"', { cert: ca, key }],
  ['"passphrase" is wrong or missing', { cert, key: encrypted('pkcs8') }],
  ['"passphrase" is wrong or missing', { pfx: toPfx({ cert, key }, 'other'), passphrase: 'hunter2' }],
  ['"pfx" cannot be used', { pfx: Buffer.from(key) }],
  ['in "servername", expected a host name', { servername: 'zk:2281' }],
  ['it has no "rejectUnauthorized"', { rejectUnauthorized: false }],
])('refuses with: %s', async (message, tls) => {
  const error = await Promise.resolve(tls).then(read).catch(inspect);
  expect(error).toContain(`Invalid lock option tls: ${message}`);
  for (const secret of [key.split('\n')[2], 'hunter2']) expect(error).not.toContain(secret);
});

it('tells two modules apart without showing a key', () => {
  const settings = toSettings({ tls: { cert, key } });
  expect(listDifferences(settings, toSettings({ tls: { cert, key: Buffer.from(key) } }))).toEqual([]);
  expect(listDifferences(settings, toSettings())).toEqual(['tls']);
});
