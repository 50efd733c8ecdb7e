import { expect, onTestFinished } from 'vitest';
import { ChildClient } from '../../dist/zookeeper/child-client';
import { NodeKind } from '../../dist/zookeeper/client';
import { parseConnectString } from '../../dist/zookeeper/connect-string';
import { Connection } from '../../dist/zookeeper/connection';

export { Code, NodeKind } from '../../dist/zookeeper/client';

/** A plain ZooKeeper client that knows nothing of locks, as a person with zkCli or another program would be. */
export async function startOutsider(connect: string, auth?: { username: string; password: string }) {
  const credentials = auth && (() => `${auth.username}:${auth.password}`);
  const settings = { ...parseConnectString(connect), sessionTimeout: 10_000, stallTimeout: Infinity, credentials };
  const connection = new Connection((...args) => new ChildClient(...args), settings, Object, Object);
  onTestFinished(() => connection.close('done'));
  await expect.poll(() => connection.state).toBe('connected');
  const send = connection.session.persist.bind(connection.session);
  return {
    send,
    create: (path: string, kind = NodeKind.Ephemeral, data = '') => send(['create', path, data, kind]),
    delete: (path: string) => send(['delete', path]),
    get: (path: string) => send(['get', path, false]),
    children: async (path: string) => (await send(['children', path])).children?.sort() ?? [],
  };
}
