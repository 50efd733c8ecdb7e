import { expect, onTestFinished } from 'vitest';
import { ChildClient } from '../../dist/zookeeper/child-client';
import { type AclEntry, Code, NodeKind } from '../../dist/zookeeper/client';
import { parseConnectString } from '../../dist/zookeeper/connect-string';
import { Connection } from '../../dist/zookeeper/connection';

export { Code, NodeKind } from '../../dist/zookeeper/client';

const RIGHTS = { c: 4, d: 8, r: 1, w: 2, a: 16 };

export function parseEntry(text: string): AclEntry {
  const [, scheme, id, rights] = /^(\w+):(.*):(\w+)$/.exec(text)!;
  const perms = Object.entries(RIGHTS).reduce((sum, [letter, bit]) => sum + (rights!.includes(letter) ? bit : 0), 0);
  return { scheme: scheme!, id: id!, perms };
}

function formatEntry({ scheme, id, perms }: AclEntry) {
  const rights = Object.entries(RIGHTS).map(([letter, bit]) => (perms & bit ? letter : ''));
  return `${scheme}:${id}:${rights.join('')}`;
}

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
    /** Entries are written as for zkCli, such as `digest:admin:<hash>:cdrwa`. */
    setAcl: (path: string, ...entries: string[]) => send(['setAcl', path, entries.map(parseEntry), -1]),
    getAcl: async (path: string) => {
      const { code } = await send(['get', path, false]);
      return code === Code.Ok ? (await send(['getAcl', path])).acl!.map(formatEntry) : Code[code];
    },
    children: async (path: string) => (await send(['children', path])).children?.sort() ?? [],
  };
}
