import { once } from 'node:events';
import { connect } from 'node:net';
import { onTestFinished } from 'vitest';
import { NodeKind, parseEntry } from './outsider';

const int = (value: number) => Buffer.from(new Int32Array([value]).buffer).reverse();
const sized = (...parts: Buffer[]) => Buffer.concat([int(Buffer.concat(parts).length), ...parts]);
const text = (value: string) => sized(Buffer.from(value));
const [CREATE, AUTHENTICATE] = [1, 100];

/** Creates a node that has its ACL from the start, as zkCli and Curator can and the addon cannot. */
export async function createWithAcl(server: string, path: string, entries: string[], kind = NodeKind.Persistent) {
  const socket = connect(Number(server.split(':')[1]), '127.0.0.1');
  onTestFinished(() => void socket.destroy());
  const ask = async (...parts: Buffer[]) => {
    socket.write(sized(...parts));
    return ((await once(socket, 'data')) as [Buffer])[0];
  };
  await ask(Buffer.alloc(12), int(60_000), Buffer.alloc(8), sized(Buffer.alloc(16)));
  await ask(int(-4), int(AUTHENTICATE), int(0), text('digest'), text('admin:sesame'));
  const acl = entries.map(parseEntry).flatMap(({ perms, scheme, id }) => [int(perms), text(scheme), text(id)]);
  const reply = await ask(int(1), int(CREATE), text(path), text(''), int(entries.length), ...acl, int(kind));
  if (reply.readInt32BE(16) !== 0) throw new Error(`ZooKeeper answered ${reply.readInt32BE(16)} for ${path}`);
}
