import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Installation } from './installation';
import type { Janitor } from './janitor';

export type Settings = Record<string, string | number>;

interface ServerOptions {
  id: number;
  port: number;
  folder: string;
  settings: Settings;
  jvmArgs: string[];
  installation: Installation;
  janitor: Janitor;
}

const MAIN_CLASS = 'org.apache.zookeeper.server.quorum.QuorumPeerMain';
const JVM_ARGS = [
  '-Xmx512m',
  '-XX:+UseSerialGC',
  // A killed JVM would leave its performance data in the temporary folder.
  '-XX:-UsePerfData',
  '-Dorg.slf4j.simpleLogger.defaultLogLevel=error',
];
const COMMAND_TIMEOUT = 5_000;
// A server that is still starting may accept a connection and never answer it.
const PROBE_TIMEOUT = 1_000;

/** One ZooKeeper process, which keeps its port and data across restarts. */
export class Server {
  readonly port: number;
  private readonly logFile: string;
  private process?: ChildProcess;

  constructor(private readonly options: ServerOptions) {
    this.port = options.port;
    this.logFile = join(options.folder, 'server.log');
  }

  get running(): boolean {
    return this.process?.exitCode === null && this.process.signalCode === null;
  }

  get pid(): number {
    if (this.process?.pid === undefined) throw new Error(`ZooKeeper on port ${this.port} was never started`);
    return this.process.pid;
  }

  /** Resolves once the process is spawned; `Ensemble.serving()` tells when it serves. */
  async start(): Promise<void> {
    if (this.running) return;
    const { installation, jvmArgs, janitor } = this.options;
    const args = [...JVM_ARGS, ...jvmArgs, '-cp', installation.classPath, MAIN_CLASS, this.writeConfiguration()];
    const log = openSync(this.logFile, 'w');
    // Detached, so that after Ctrl-C it still serves the clients that are shutting down.
    this.process = spawn(installation.java, args, { detached: true, stdio: ['ignore', log, log] });
    closeSync(log);
    janitor.watch(this.process);
    this.process.unref();
    await once(this.process, 'spawn');
  }

  async kill(): Promise<void> {
    this.process?.kill('SIGKILL');
    await this.exited();
  }

  async exited(): Promise<void> {
    if (!this.process || !this.running) return;
    this.process.ref();
    await once(this.process, 'exit');
  }

  /** Deletes a killed server's data. */
  wipe(): void {
    if (this.running) throw new Error('Kill the server before wiping it');
    rmSync(this.options.folder, { recursive: true, force: true });
  }

  /** Sends a four-letter word, and returns the answer. */
  command(word: string, timeout: number = COMMAND_TIMEOUT): Promise<string> {
    const socket = connect({ host: '127.0.0.1', port: this.port, timeout });
    socket.once('timeout', () => socket.destroy(new Error(`ZooKeeper on port ${this.port} did not answer ${word}`)));
    socket.write(word);
    return text(socket);
  }

  /** `leader`, `follower` or `standalone`; undefined while the server does not serve. */
  async mode(): Promise<string | undefined> {
    const answer = await this.command('srvr', PROBE_TIMEOUT).catch(() => '');
    return /^Mode: (\w+)/m.exec(answer)?.[1];
  }

  async metrics(): Promise<Record<string, string>> {
    const answer = await this.command('mntr');
    if (!answer.startsWith('zk_')) throw new Error(`ZooKeeper on port ${this.port} answered: ${answer.trim()}`);
    return Object.fromEntries(answer.split('\n').map((line) => line.split('\t')));
  }

  assertNotCrashed(): void {
    const code = this.process?.exitCode;
    if (typeof code !== 'number') return;
    throw new Error(`ZooKeeper on port ${this.port} exited with code ${code}:\n${readFileSync(this.logFile, 'utf8')}`);
  }

  private writeConfiguration(): string {
    const { id, port, folder, settings } = this.options;
    const entries = Object.entries({ dataDir: folder, clientPort: port, clientPortAddress: '127.0.0.1', ...settings });
    const file = join(folder, 'zoo.cfg');
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'myid'), `${id}\n`);
    writeFileSync(file, entries.map(([key, value]) => `${key}=${value}\n`).join(''));
    return file;
  }
}
