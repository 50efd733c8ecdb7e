import { expect, it, vi } from 'vitest';
import { AddressBook } from '../../lib/zookeeper/child/address-book';

const lookup = vi.hoisted(() => vi.fn());
vi.mock('node:dns/promises', () => ({ lookup }));

it('follows changed DNS answers, and keeps the last ones while DNS fails or hangs', async () => {
  const book = new AddressBook([{ name: 'zk', port: 2181 }]);
  const resolve = async () => (await book.resolve()).map(({ name, port }) => `${name}:${port}`).sort();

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
