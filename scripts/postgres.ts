import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { waitFor } from './wait-for';
import { ensureDebianPackages } from './zookeeper/debian';
import { Janitor } from './zookeeper/janitor';
import { reservePorts } from './zookeeper/ports';

const DEBIAN_VERSIONS = '/usr/lib/postgresql';

export interface Postgres {
  url: string;
  stop(): Promise<void>;
}

/** Starts an empty PostgreSQL on a free loopback port. Its data goes when it stops, or when this process ends. */
export async function startPostgres(): Promise<Postgres> {
  if (!findPrograms()) ensureDebianPackages(['postgresql']);
  const programs = findPrograms()!;
  const folder = mkdtempSync(join(tmpdir(), 'postgres-'));
  const janitor = new Janitor(folder);
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: idOfPostgres('-u'), gid: idOfPostgres('-g') } : undefined;
  if (user) chownSync(folder, user.uid, user.gid);
  const options = { ...user, cwd: folder };

  const layout = ['--username=postgres', '--auth=trust', '--no-sync', '--no-locale', '--encoding=UTF8'];
  execFileSync(join(programs, 'initdb'), [...layout, folder], options);
  const ports = await reservePorts(1);
  const address = ['-h', '127.0.0.1', '-p', String(ports.first)];
  const server = spawn(join(programs, 'postgres'), ['-D', folder, '-k', folder, '-F', ...address], {
    ...options,
    stdio: 'ignore',
  });
  janitor.watch(server);
  const exited = once(server, 'exit');
  await waitFor('PostgreSQL to accept connections', () => {
    if (server.exitCode !== null) throw new Error(`PostgreSQL exited with code ${server.exitCode}`);
    return spawnSync(join(programs, 'pg_isready'), address).status === 0;
  });

  return {
    url: `postgres://postgres@127.0.0.1:${ports.first}/postgres`,
    async stop() {
      server.kill('SIGQUIT');
      await exited;
      ports.release();
      janitor.dismiss();
    },
  };
}

function findPrograms(): string | undefined {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  return versions
    .map((version) => join(DEBIAN_VERSIONS, version, 'bin'))
    .find((bin) => existsSync(join(bin, 'initdb')));
}

function idOfPostgres(kind: '-u' | '-g'): number {
  return Number(execFileSync('id', [kind, 'postgres'], { encoding: 'utf8' }));
}
