import { inspect } from 'node:util';
import { expect, it } from 'vitest';
import { toCall, toSettings } from '../../lib/runtime/settings';
import { formatHost } from '../../lib/zookeeper/connect-string';

it('has the documented defaults', () => {
  expect(toSettings({ connect: undefined })).toEqual({
    hosts: [{ name: '127.0.0.1', port: 2181 }],
    chroot: '',
    rootPath: '/locks',
    sessionTimeout: 10_000,
    connectTimeout: 15_000,
    waitTimeout: 30_000,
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
  const settings = toSettings({ waitTimeout: ' 5000 ', stallTimeout: 'infinity', rootPath: ' my//locks/ ' });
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
  [{ waitTimeout: '5s' }, "waitTimeout = '5s': expected milliseconds"],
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
