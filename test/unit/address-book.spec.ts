import { expect, it, vi } from 'vitest';
import { AddressBook } from '../../lib/zookeeper/child/address-book';

const lookup = vi.hoisted(() => vi.fn());
vi.mock('node:dns/promises', () => ({ lookup }));

it('follows changed DNS answers, and keeps the last ones while DNS fails or hangs', async () => {
  const book = new AddressBook([{ name: 'zk', port: 2181 }]);
  const resolve = async () => (await book.resolve()).map(({ ip, host }) => `${ip}:${host.port}`).sort();

  lookup.mockRejectedValue(new Error('ENOTFOUND'));
  expect(await resolve()).toEqual([]);
  lookup.mockResolvedValue([{ address: '127.0.0.1' }, { address: '127.0.0.2' }]);
  expect(await resolve()).toEqual(['127.0.0.1:2181', '127.0.0.2:2181']);
  lookup.mockResolvedValue([{ address: '127.0.0.3' }]);
  expect(await resolve()).toEqual(['127.0.0.3:2181']);
  lookup.mockRejectedValue(new Error('EAI_AGAIN'));
  expect(await resolve()).toEqual(['127.0.0.3:2181']);

  lookup.mockReset().mockReturnValue(new Promise(() => {}));
  expect([await resolve(), await resolve()]).toEqual([['127.0.0.3:2181'], ['127.0.0.3:2181']]);
  expect(lookup).toHaveBeenCalledTimes(1);
});

it.each([
  ['one name for three servers', { zk: ['a', 'b', 'c'] }],
  ['a name for each server', { a: ['a'], b: ['b'], c: ['c'] }],
  ['two addresses for each server', { a: ['a4', 'a6'], b: ['b4', 'b6'], c: ['c4', 'c6'] }],
])('tries the other servers before the one that failed last, with %s', async (_, dns: Record<string, string[]>) => {
  lookup.mockImplementation(async (name: string) => dns[name]!.map((address) => ({ address })));
  const book = new AddressBook(Object.keys(dns).map((name) => ({ name, port: 2181 })));
  for (let round = 0; round < 10; round++) {
    const [failed] = await book.resolve();
    book.markFailed(failed!);
    const servers = (await book.resolve()).map(({ ip }) => ip[0]);
    expect(servers.indexOf(failed!.ip[0])).toBe((servers.length * 2) / 3);
  }
});
