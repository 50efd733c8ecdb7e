import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { buildRelease } from '../../scripts/released';
import type { ReplicaContext, ReplicaOptions } from './replica-program';

export const now = () => Number(process.hrtime.bigint()) / 1e6;

const PROGRAM = 'build/test/support/replica-program.js';

/** A replica that runs the released build of the package. */
export function startReleasedReplica(options: ReplicaOptions) {
  const folder = buildRelease();
  cpSync(dirname(PROGRAM), join(folder, dirname(PROGRAM)), { recursive: true });
  return startReplica(options, join(folder, PROGRAM));
}

export async function startReplica(options: ReplicaOptions, program = PROGRAM) {
  const child = fork(program, {
    env: { ...process.env, REPLICA_OPTIONS: JSON.stringify(options) },
    execArgv: [],
    serialization: 'advanced',
    detached: true,
  });
  const exited = once(child, 'exit');
  const kill = async () => {
    child.kill('SIGKILL');
    await exited;
  };
  onTestFinished(kill);

  const notes: any[] = [];
  const pending = new Map<number, (message: any) => void>();
  child.on('message', (message: any) =>
    'note' in message ? notes.push(message.note) : pending.get(message.id)!(message),
  );
  const replyTo = (id: number) =>
    new Promise<any>((resolve, reject) => {
      pending.set(id, ({ result, error }) => (error ? reject(new Error(error)) : resolve(result)));
      void exited.then(() => reject(new Error('the replica exited')));
    });
  await replyTo(0);

  return {
    pid: child.pid!,
    notes,
    exited,
    kill,
    /** The function runs in the replica, so it can use only its parameters and globals. */
    run<Result, Argument>(work: (context: ReplicaContext, argument: Argument) => Result, argument?: Argument) {
      const id = pending.size;
      const reply = replyTo(id) as Promise<Awaited<Result>>;
      reply.catch(() => {});
      child.send({ id, source: work.toString(), argument });
      return reply;
    },
  };
}

export function startReplicas(count: number, options: ReplicaOptions) {
  return Promise.all(Array.from({ length: count }, () => startReplica(options)));
}

/** The ZooKeeper client processes of an application. */
export function clientPidsOf(parent: number) {
  return processes()
    .filter(({ ppid, command }) => ppid === parent && command.includes('zookeeper/child/main.js'))
    .map(({ pid }) => pid);
}

export function isRunning(pid: number) {
  return processes().some((process) => process.pid === pid && !process.command.includes('<defunct>'));
}

function processes() {
  const lines = execFileSync('ps', ['-Aww', '-o', 'pid=,ppid=,args='], { encoding: 'utf8' }).trim().split('\n');
  return lines.map((line) => {
    const [pid, ppid, ...command] = line.trim().split(/\s+/);
    return { pid: Number(pid), ppid: Number(ppid), command: command.join(' ') };
  });
}

export function scratchFile(content = '') {
  const folder = mkdtempSync(join(tmpdir(), 'lock-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const file = join(folder, 'file');
  writeFileSync(file, content);
  return file;
}
