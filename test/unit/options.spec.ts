import { inspect } from 'node:util';
import { expect, it } from 'vitest';
import { checkDecoratorOptions, toCall, toSettings } from '../../lib/runtime/settings';
import { formatHost } from '../../lib/zookeeper/connect-string';

it('has the documented defaults', () => {
  expect(toSettings({ connect: undefined })).toEqual({
    hosts: [{ name: '127.0.0.1', port: 2181 }],
    chroot: '',
    rootPath: '/locks',
    sessionTimeout: 10_000,
    connectTimeout: 15_000,
    lazyConnect: false,
    waitTimeout: 30_000,
    holdTimeout: Infinity,
    retryInterval: Infinity,
    stallTimeout: 60_000,
    shutdownTimeout: 20_000,
  });
});

it.each([
  [' zk1:2181 , zk2 : 2182,', 'zk1:2181 zk2:2182', ''],
  ['zk1 zk2:1;zk3\n', 'zk1:2181 zk2:1 zk3:2181', ''],
  [['zk1', 'zk2:1/app'], 'zk1:2181 zk2:1', '/app'],
  ['zk1:1/app/prod/,zk2:2/app/prod', 'zk1:1 zk2:2', '/app/prod'],
  ['zk1:1/', 'zk1:1', ''],
  ['ZK://zk-0.svc:1', 'zk-0.svc:1', ''],
  ['[::1]:2182,[fe80::1],::1, 2001:db8::7', '[::1]:2182 [fe80::1]:2181 [::1]:2181 [2001:db8::7]:2181', ''],
])('reads the connect string %j', (connect, hosts, chroot) => {
  const settings = toSettings({ connect });
  expect([settings.hosts.map(formatHost).join(' '), settings.chroot]).toEqual([hosts, chroot]);
});

it('reads numbers, flags and paths as people type them', () => {
  const settings = toSettings({ waitTimeout: ' 5000 ', stallTimeout: 'infinity', rootPath: ' my/locks/\r' });
  expect(settings).toMatchObject({ waitTimeout: 5000, stallTimeout: Infinity, rootPath: '/my/locks' });
  expect(toCall(settings, 'a', { shared: 'False' as never, permits: '3' })).toMatchObject({ mode: 3 });
});

it.each([
  [{ connect: '' }, "connect = '': it names no host"],
  [{ connect: 'zk:99999' }, 'port 99999'],
  [{ connect: '2181' }, '"2181" is not host'],
  [{ connect: '::1:2181' }, '[IPv6 address]:port'],
  [{ connect: 'http://zk' }, 'not URLs'],
  [{ connect: 'a/x,b/y' }, 'more than one chroot'],
  [{ holdTimeout: 0 }, 'holdTimeout = 0: expected milliseconds from 1'],
  [{ lazyConnect: 'maybe' }, "lazyConnect = 'maybe'"],
  [{ waitTimeout: '' }, "waitTimeout = ''"],
  [{ waitTimeout: '30.000' }, "waitTimeout = '30.000'"],
  [{ waitTimeout: NaN }, 'waitTimeout = NaN'],
  [{ waitTimeout: -1 }, 'waitTimeout = -1'],
  [{ waitTimeout: 2 ** 31 }, 'waitTimeout = 2147483648'],
  [{ sessionTimeout: 10 }, 'sessionTimeout = 10: expected milliseconds from 500'],
  [{ rootPath: '/' }, "rootPath = '/'"],
  [{ rootPath: '/a/../b' }, '".." are not allowed'],
  [{ rootPath: '/a\0' }, 'characters'],
  [{ waitTimout: 5 }, 'Unknown lock option "waitTimout"'],
  [{ auth: { username: 'app' } }, 'auth: expected a password'],
])('refuses %j', (options, message) => {
  expect(() => toSettings(options as never)).toThrow(message);
});

it.each([
  [{ shared: true, permits: 2 }, 'contradict'],
  [{ permits: 0 }, 'permits = 0'],
  [{ permits: 1.5 }, 'permits = 1.5'],
  [{ fair: 'yes' }, "fair = 'yes'"],
  [{ oncePerTick: true }, 'Unknown lock option "oncePerTick"'],
  [5000, 'must be an object'],
])('refuses the call options %j', (options, message) => {
  expect(() => toCall(toSettings(), 'a', options as never)).toThrow(message);
});

it.each([{ auth: { username: 'a:b', password: 'hunter2' } }, { auth: 'a:hunter2' }, { connect: 'a:hunter2@zk' }])(
  'keeps the password out of the error for %j',
  async (options) => {
    const error = await Promise.resolve(options as never)
      .then(toSettings)
      .catch(inspect);
    expect(error).toContain('Invalid lock option');
    expect(error).not.toContain('hunter2');
  },
);

it.each([
  ['500 ms', 500],
  ['30s', 30_000],
  [' 30 Seconds\n', 30_000],
  ['1.1s', 1100],
  ['0.250s', 250],
  ['10m', 600_000],
  ['10 min', 600_000],
  ['2H', 7_200_000],
  ['1h 30m', 5_400_000],
  ['1m30s', 90_000],
  ['1_500ms', 1500],
  ['1 day', 86_400_000],
])('reads the duration %j', (text, milliseconds) => {
  expect(toSettings({ holdTimeout: text }).holdTimeout).toBe(milliseconds);
  expect(toCall(toSettings(), 'a', { waitTimeout: text }).waitTimeout).toBe(milliseconds);
});

it.each(['30.000s', '30,000 ms', '1,5s', '-5s', 's', '1h30', '5 months', '1e3', '30s!', '"30s"', '25d', '1 500 ms'])(
  'refuses the duration %j',
  (waitTimeout) => {
    expect(() => toSettings({ waitTimeout })).toThrow(`waitTimeout = ${inspect(waitTimeout)}: expected milliseconds`);
  },
);

it.each([
  '"/locks"',
  "'/locks'",
  '“/locks”',
  '/locks"',
  '/${ENV}/locks',
  '/$ENV/locks',
  '/%ENV%/locks',
  '/{{ .Values.env }}',
  '/<no value>/locks',
  '/__ENV__/locks',
  '/@env@/locks',
  '/shop//locks',
  '/undefined/locks',
  '/locks_undefined',
  '/shop/null',
  '/null-locks',
  'export ROOT=/locks',
  'zk.root=/locks',
  '/[object Object]',
  '/locks # production',
  '/locks\\r',
  '/shop /locks',
  '/locks\u200b',
])('refuses the mangled path %j, as a root and as a chroot', (path) => {
  const refusal = (option: string, value: string) => `Invalid lock option ${option} = ${inspect(value)}: the path has`;
  expect(() => toSettings({ rootPath: path })).toThrow(refusal('rootPath', path));
  expect(() => toCall(toSettings(), 'a', { rootPath: path })).toThrow(refusal('rootPath', path));
  const connect = `zk:2181/${path.replace(/^\//, '')}`;
  // A value with "@" is not shown, as it may hold a password.
  expect(() => toSettings({ connect })).toThrow(path.includes('@') ? 'connect' : refusal('connect', connect));
});

it.each([
  { rootPath: 'C:/Program Files/Git/locks' },
  { rootPath: '~/locks' },
  { rootPath: 'ROOT_PATH=/locks' },
  { rootPath: '/locks;' },
  { connect: '"zk:2181/app"' },
  { connect: 'zk1/app zk2/app' },
])('refuses the mangled %j', (options) => {
  expect(() => toSettings(options)).toThrow(`= ${inspect(Object.values(options)[0])}`);
});

it.each(['/locks', '/env=prod/v1.2_a-b', '/my locks', '/замки', '/nullable', '/tenants/a@b.c', '/team:shop'])(
  'keeps the root %j',
  (rootPath) => expect(toSettings({ rootPath }).rootPath).toBe(rootPath),
);

const EVERY_OPTION = {
  rootPath: '/a',
  waitTimeout: 1,
  retryInterval: 1,
  holdTimeout: 1,
  reentrant: true,
  fair: true,
  shared: true,
  permits: 2,
  signal: new AbortController().signal,
};

it.each([
  ['acquire', 'rootPath waitTimeout retryInterval holdTimeout reentrant fair shared permits signal'],
  ['tryAcquire', 'rootPath retryInterval holdTimeout reentrant fair shared permits signal'],
  ['lead', 'rootPath holdTimeout fair'],
  ['inspect', 'rootPath'],
  ['revoke', 'rootPath waitTimeout'],
] as const)('lets %s take only %s', (kind, own) => {
  for (const [key, value] of Object.entries(EVERY_OPTION)) {
    const call = () => toCall(toSettings(), 'a', { [key]: value }, kind);
    if (own.split(' ').includes(key)) expect(call).not.toThrow();
    else expect(call).toThrow(`Unknown lock option "${key}"`);
  }
});

it("applies the module's holdTimeout to every call but lead", () => {
  const settings = toSettings({ holdTimeout: '1m' });
  expect(toCall(settings, 'a').holdTimeout).toBe(60_000);
  expect(toCall(settings, 'a', { holdTimeout: Infinity }).holdTimeout).toBe(Infinity);
  expect(toCall(settings, 'a', {}, 'lead').holdTimeout).toBe(Infinity);
  expect(toCall(settings, 'a', { holdTimeout: '1h' }, 'lead').holdTimeout).toBe(3_600_000);
});

it("takes only a function as a decorator's signal, since a signal would be shared by all calls", () => {
  expect(() => checkDecoratorOptions({ signal: EVERY_OPTION.signal as never })).toThrow('expected a function');
});
