import { inspect } from 'node:util';
import { LockLostError, LockTimeoutError, LockUnavailableError } from 'nestjs-zookeeper-lock';
import { expect, it } from 'vitest';

const SECRETS = /order:7|zk1|\/locks/;
const refusal = new Error('ZooKeeper answered NoAuth for /locks');

it.each([
  [new LockTimeoutError('order:7', 'gave up after 5 ms'), 'gave up after 5 ms', 'Lock "order:7" is taken'],
  [new LockUnavailableError('order:7', 'no connection', 'zk1:2181'), 'no connection', 'no connection (zk1:2181)'],
  [new LockUnavailableError('order:7', 'it was refused', refusal), 'it was refused', 'NoAuth for /locks'],
  [new LockUnavailableError(undefined, 'missed', new LockLostError('order:7', 'zk1')), 'missed', '"order:7" was lost'],
  [new LockLostError('order:7', 'it was revoked'), 'it was revoked', 'Lock "order:7" was lost: it was revoked'],
  [new LockLostError('order:7', refusal.message), 'could not confirm', 'NoAuth for /locks'],
  [new LockLostError('order:7', 'zk1:2181 hung up', 'order:7'), 'was lost', 'Lock "order:7" was lost: zk1:2181'],
])('keeps names, hosts and paths from clients, and in logs (%#)', (error, general, particular) => {
  // oxlint-disable-next-line typescript/no-misused-spread -- as filters do
  const sent = [error.message, String(error), error.stack, JSON.stringify([error, { ...error }, error.getResponse()])];
  for (const text of sent) expect(text).not.toMatch(SECRETS);
  expect(error.message).toContain(general);
  expect(error.detail).toContain(particular);
  expect(inspect(error)).toContain(error.detail);
});

it('still has the name, reason and cause for code that asks', () => {
  expect(new LockLostError('a', 'why')).toMatchObject({ lockName: 'a', reason: 'why' });
  expect(new LockUnavailableError('a', 'refused', refusal).cause).toBe(refusal);
});
