import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../wait-for';
import { cacheFolder } from '../zookeeper/cache';
import { Janitor } from '../zookeeper/janitor';
import { reservePorts } from '../zookeeper/ports';

/** One process of the sample app. */
export class Replica {
  readonly process: ChildProcess;
  private readonly exited: Promise<unknown>;

  constructor(
    readonly name: string,
    private readonly port: number,
    settings: Record<string, string>,
  ) {
    this.process = spawn(process.execPath, ['build/sample-app/main.js'], {
      env: { ...process.env, ...settings, HOST: '127.0.0.1', PORT: String(port) },
      // Nest logs errors to stderr, and the rest to stdout.
      stdio: ['ignore', 'ignore', 'inherit'],
    });
    this.exited = once(this.process, 'exit');
  }

  request(method: string, path: string, body?: object): Promise<Response> {
    const headers = { 'content-type': 'application/json' };
    return fetch(`http://127.0.0.1:${this.port}${path}`, { method, headers, body: JSON.stringify(body) });
  }

  async json<T>(method: string, path: string, body?: object): Promise<T> {
    const response = await this.request(method, path, body);
    if (!response.ok) throw new Error(`${this.name} answered ${method} ${path} with ${await response.text()}`);
    return (await response.json()) as T;
  }

  async healthy(): Promise<void> {
    await waitFor(`${this.name} to be healthy`, () => {
      if (this.process.exitCode !== null) throw new Error(`${this.name} exited with code ${this.process.exitCode}`);
      return this.json<object>('GET', '/health').catch(() => undefined);
    });
  }

  async stop(): Promise<void> {
    this.process.kill('SIGTERM');
    await this.exited;
  }
}

/** Starts replicas that share one database, and resolves once all are healthy. */
export async function startReplicas(
  count: number,
  settings: { ZOOKEEPER_CONNECT: string; DATABASE_URL: string },
): Promise<{ replicas: Replica[]; stop: () => Promise<void> }> {
  const ports = await reservePorts(count);
  const janitor = new Janitor(mkdtempSync(join(cacheFolder('data'), 'demo-')));
  const replicas = Array.from(
    { length: count },
    (_, index) => new Replica(`replica ${index + 1}`, ports.first + index, settings),
  );
  for (const replica of replicas) janitor.watch(replica.process);

  const stop = async (): Promise<void> => {
    await Promise.all(replicas.map((replica) => replica.stop()));
    janitor.dismiss();
    ports.release();
  };
  try {
    await Promise.all(replicas.map((replica) => replica.healthy()));
  } catch (error) {
    await stop();
    throw error;
  }
  return { replicas, stop };
}
