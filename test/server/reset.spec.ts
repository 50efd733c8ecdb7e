import { expect, it } from 'vitest';
import { proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { clientPidsOf } from '../support/replica';

const zookeeper = useZookeeper();

it('keeps its child process when requests are written to connections that have been reset', async () => {
  const proxy = await proxyTo(zookeeper());
  const { locks } = await startApp({ connect: proxy.connect, sessionTimeout: 4000 });
  const children = clientPidsOf(process.pid);
  const done = new AbortController();
  let callers = 0;
  const load = times(12, async () => {
    const name = `name${callers++}`;
    while (!done.signal.aborted) await locks.withLock(name, () => {}).catch(String);
  });
  // About one cut in ten meets a write.
  for (let cuts = 0; cuts < 60; cuts++) await proxy.dropNextReply('delete');
  done.abort();
  await Promise.all(load);
  expect(clientPidsOf(process.pid)).toEqual(children);
});
