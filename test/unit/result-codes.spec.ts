import { expect, it, onTestFinished, vi } from 'vitest';
import { Link, type LinkListener } from '../../lib/zookeeper/child/link';
import { Code, HEARTBEAT, type Reply } from '../../lib/zookeeper/client';
import { Session } from '../../lib/zookeeper/session';

const SETTINGS = { hosts: [], sessionTimeout: 10_000, stallTimeout: 60_000 };
const FROM_A_LATER_VERSION = -199 as Code;
const INCONCLUSIVE = [Code.Throttled, Code.RequestTimeout, Code.MarshallingError, FROM_A_LATER_VERSION];

it.each(INCONCLUSIVE)('repeats a request that got code %i, after a pause', async (code) => {
  const replies: Reply[] = [{ code }, { code }, { code: Code.NoNode }];
  const client = { send: async () => replies.shift()!, close: async () => {} };
  const session = new Session(() => client, SETTINGS, Object, Object);
  session.onConnected('');
  const reply = session.persist(HEARTBEAT);
  await new Promise((resolve) => setImmediate(resolve));
  expect(replies).toHaveLength(2);
  expect(await reply).toEqual({ code: Code.NoNode });
});

it.each([...INCONCLUSIVE, Code.AuthenticationRequired])(
  'takes code %i neither as a lease nor as a connection',
  (code) => {
    const answers: ((code: Code) => void)[] = [];
    const native = {
      timeout: 10_000,
      emit: (_event: string) => {},
      init: () => {},
      a_set: (_path: string, _data: string, _version: number, done: () => void) => (answers.push(done), 0),
    };
    const addon = class {
      native = native;
    };
    const listener = { onHandshake: vi.fn(), onConnected: vi.fn(), onLease: vi.fn(), onBroken: vi.fn() };
    const confirmationsAfter = (reply: Code) => {
      const link = new Link(addon as never, SETTINGS, undefined, listener as unknown as LinkListener);
      onTestFinished(() => link.break('done'));
      link.open({ ip: '127.0.0.1', host: { name: 'zk', port: 2181 } });
      native.emit('connect');
      answers.pop()!(reply);
      return [listener.onLease.mock.calls.length, listener.onConnected.mock.calls.length];
    };
    expect(confirmationsAfter(code)).toEqual([0, 0]);
    expect(confirmationsAfter(Code.NoNode)).toEqual([1, 1]);
  },
);
