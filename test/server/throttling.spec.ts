import { expect, it } from 'vitest';
import { proxyTo, times, useZookeeper } from '../support/fixtures';
import { startSession } from '../support/link';
import { Code, NodeKind } from '../support/outsider';

const zookeeper = useZookeeper({
  stock: true,
  jvmArgs: ['-Dzookeeper.throttled_op_wait_time=20', '-Dzookeeper.request_throttle_max_requests=2'],
});
const COUNT = 1500;

it('gets every request of a burst through a server that throttles, and a dropped connection', async () => {
  const proxy = await proxyTo(zookeeper());
  const { session, losses } = await startSession(proxy.connect);
  const burst = times(COUNT, (index) => session.persist(['create', `/p${index}`, '', NodeKind.Ephemeral]));
  await expect.poll(() => proxy.requests.create).toBeGreaterThan(COUNT / 2);
  proxy.cut();
  const codes = (await Promise.all(burst)).map(({ code }) => code);
  expect(codes.filter((code) => code !== Code.Ok && code !== Code.NodeExists)).toEqual([]);
  expect([(await zookeeper().stats()).ephemerals, losses]).toEqual([COUNT, []]);
  expect(Number((await zookeeper().servers[0]!.metrics()).zk_throttled_ops)).toBeGreaterThan(0);
});

it('sends each request once and in order, and fewer at a time while the server throttles', async () => {
  const proxy = await proxyTo(zookeeper());
  const { session } = await startSession(proxy.connect);
  const burst = times(2 * COUNT, () => session.send(['create', '/s', '', NodeKind.EphemeralSequential]));
  const replies = await Promise.all(burst);
  const paths = replies.flatMap(({ path }) => path ?? []);
  expect(proxy.requests.create).toBe(2 * COUNT);
  expect(paths).toEqual(paths.toSorted());
  expect(replies.filter(({ code }) => code === Code.Throttled).length).toBe(2 * COUNT - paths.length);
  expect(replies.slice(COUNT).filter(({ code }) => code === Code.Ok).length).toBeGreaterThan(COUNT / 2);
});
