import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { waitFor } from '../../scripts/wait-for';
import type { Janitor } from '../../scripts/zookeeper/janitor';
import { reservePorts } from '../../scripts/zookeeper/ports';

export interface Command {
  program: string;
  args: string[];
  env?: NodeJS.ProcessEnv;
}

/** Starts a server on a free loopback port, and resolves with `host:port` once it listens. The janitor ends it. */
export async function startLocalServer(janitor: Janitor, commandFor: (port: string) => Command): Promise<string> {
  const { first: port } = await reservePorts(1);
  const { program, args, env } = commandFor(String(port));
  const server = spawn(program, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'ignore', 'inherit'] });
  janitor.watch(server);
  server.unref();
  await waitFor(`${program} to listen on port ${port}`, () => {
    if (server.exitCode !== null) throw new Error(`${program} ${args.join(' ')} exited with code ${server.exitCode}`);
    return isListening(port);
  });
  return `127.0.0.1:${port}`;
}

async function isListening(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1');
  try {
    await once(socket, 'connect');
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
