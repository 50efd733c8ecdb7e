import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, cpSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ZookeeperLockModuleOptions } from 'nestjs-zookeeper-lock';
import { buildRelease } from '../../scripts/released';
import type { Proxy } from '../../scripts/zookeeper/proxy';
import { Channel } from './channel';
import type { CounterStore } from './counter-store';
import type { Recorder } from './history';
import type { Job } from './jobs';
import type { Controls, Harness } from './replica/protocol';

export type Part = 'application' | 'child';

export interface ReplicaSetup {
  folder: string;
  recorder: Recorder;
  store: CounterStore;
  options: ZookeeperLockModuleOptions;
  jobs: Job[];
  /** Of its link while that is healthy, in milliseconds for a round trip. */
  latency: number;
  /** Whether it runs the released build of the package, and not this checkout's. */
  isReleased: boolean;
}

/** The suite's handle on one replica, across restarts. */
export class Replica {
  name = '';
  controls!: Channel<Controls>;
  /** Of every ZooKeeper client process that it has had. */
  readonly clientPids: number[] = [];
  private readonly program: string;
  private process?: ChildProcess;
  private clientPid?: number;
  private lives = 0;
  private isExitExpected = false;

  constructor(
    readonly letter: string,
    /** One for each server, used by this replica alone. */
    readonly proxies: Proxy[],
    readonly setup: ReplicaSetup,
  ) {
    this.program = join(setup.isReleased ? copyBesideRelease() : __dirname, 'replica', 'main.js');
    this.slowLinkBy(0);
  }

  get isRunning(): boolean {
    return this.process?.exitCode === null && this.process.signalCode === null;
  }

  async boot(): Promise<void> {
    const { folder, recorder, store, options, jobs, isReleased } = this.setup;
    const name = (this.name = `${this.letter}${++this.lives}`);
    const logFile = join(folder, `${name}.log`);
    const log = openSync(logFile, 'w');
    this.process = fork(this.program, [folder, name, isReleased ? 'released' : 'current'], {
      // Linux shares the CPU out by session, and busy replicas must not starve the proxies in this process.
      detached: true,
      stdio: ['ignore', log, log, 'ipc'],
    });
    closeSync(log);
    this.isExitExpected = false;
    this.process.once('exit', (code, signal) => {
      this.clientPid = undefined;
      if (this.isExitExpected) return;
      recorder.record({ type: 'killed', target: name });
      const output = readFileSync(logFile, 'utf8');
      recorder.record({ type: 'error', message: `${name} exited with ${signal ?? code}\n${output}` });
    });
    const harness: Harness = {
      read: (counter, token) => store.read(counter, token),
      write: (counter, token, values) => store.write(name, counter, token, values),
      setClientPid: (pid) => {
        if (name === this.name) this.clientPid = pid;
        if (pid) this.clientPids.push(pid);
      },
    };
    this.controls = new Channel(this.process, harness);
    const connect = this.proxies.map(({ port }) => `127.0.0.1:${port}`);
    await this.controls.call('boot', { ...options, connect }, jobs);
  }

  slowLinkBy(latency: number): void {
    for (const proxy of this.proxies) proxy.latency = this.setup.latency + latency;
  }

  /** Returns a function that resumes the same processes. */
  pause(parts: Part[]): () => void {
    const pids = parts.map((part) => (part === 'child' ? this.clientPid : this.process?.pid));
    for (const pid of pids) signal(pid, 'SIGSTOP');
    return () => pids.forEach((pid) => signal(pid, 'SIGCONT'));
  }

  async kill(parts: Part[]): Promise<void> {
    if (parts.includes('child')) signal(this.clientPid, 'SIGKILL');
    if (!parts.includes('application') || !this.isRunning) return;
    this.isExitExpected = true;
    this.setup.recorder.record({ type: 'killed', target: this.name });
    this.process!.kill('SIGKILL');
    await once(this.process!, 'exit');
  }

  async close(): Promise<void> {
    await this.controls.call('close');
    this.isExitExpected = true;
    this.process?.disconnect();
  }
}

/** Returns where this folder's copy lies. A program there gets the released build when it imports the package. */
function copyBesideRelease(): string {
  const tests = join(buildRelease(), 'chaos-build');
  cpSync(join(__dirname, '..'), tests, { recursive: true });
  return join(tests, 'chaos');
}

function signal(pid: number | undefined, name: NodeJS.Signals): void {
  try {
    if (pid) process.kill(pid, name);
  } catch (error) {
    // The library replaces a client process whenever it sees fit.
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
}
