import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { type Ending, ExitStatus } from '../exit';
import { tell } from '../output';

const CHECK_INTERVAL = 50;
const CHECKS_BEFORE_NOTICE = 40;

/** Reads a process group, and kills it when its input closes. A shell, so that it survives `killall -9 node`. */
const GUARD_SCRIPT = 'read group && { read _; kill -s KILL -- "-$group"; }';

/** The user's command with all that it starts. It gets a session of its own, by which those processes are found. */
export class Command {
  private readonly guard = spawn('/bin/sh', ['-c', GUARD_SCRIPT], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  private readonly child: ChildProcess;
  /** Unset once it is empty, because the number may then be reused. */
  private session?: number;
  private killTimer?: NodeJS.Timeout;

  constructor([file, ...args]: string[], env: NodeJS.ProcessEnv) {
    // An image with no shell runs the command all the same.
    for (const emitter of [this.guard, this.guard.stdin]) emitter.on('error', () => {});
    try {
      this.child = spawn(file!, args, { env, detached: true, stdio: 'inherit' });
      this.session = this.child.pid;
    } finally {
      if (this.session) this.guard.stdin.write(`${this.session}\n`);
      else this.guard.stdin.end();
    }
  }

  /** Resolves with how the first process ended, once no other is left. */
  async untilGone(onLingering: () => void): Promise<Ending> {
    const ending = await once(this.child, 'exit').then(
      ([status, signal]) => (signal ?? status) as Ending,
      (error: NodeJS.ErrnoException) => {
        const isMissing = error.code === 'ENOENT';
        tell(`Cannot run ${JSON.stringify(error.path)}: ${isMissing ? 'not found' : error.code}`);
        return isMissing ? ExitStatus.NotFound : ExitStatus.NotExecutable;
      },
    );
    // Two looks, because a process that forks and exits during one hides its child from it.
    for (let checks = 0; this.groups().length > 0 || this.groups().length > 0; checks++) {
      if (checks === CHECKS_BEFORE_NOTICE && !this.killTimer) onLingering();
      await delay(CHECK_INTERVAL);
    }
    this.session = undefined;
    clearTimeout(this.killTimer);
    if (this.guard.pid) this.guard.kill('SIGKILL');
    return ending;
  }

  signal(signal: NodeJS.Signals): void {
    if (!this.session) return;
    // The first group before the search, which takes a moment.
    signalGroup(this.session, signal);
    for (const group of this.groups()) if (group !== this.session) signalGroup(group, signal);
  }

  end(killAfter: number): void {
    if (this.killTimer || !this.session) return;
    const kill = (): void => {
      this.signal('SIGKILL');
      // A process may have made a new group since we looked.
      this.killTimer = setTimeout(kill, CHECK_INTERVAL);
    };
    if (killAfter === 0) return kill();
    this.killTimer = setTimeout(kill, killAfter);
    this.signal('SIGTERM');
  }

  /**
   * Its process groups that are alive. Only /proc shows those that `timeout` and the like make, and tells the dead from
   * the living in a container where nobody reaps orphans.
   */
  private groups(): number[] {
    const { session } = this;
    if (!session) return [];
    if (process.platform !== 'linux') return signalGroup(session, 0) ? [session] : [];
    const groups = readdirSync('/proc').flatMap((entry) => {
      const [state, , group, itsSession] = /^\d+$/.test(entry) ? readStat(entry) : [];
      return Number(itsSession) === session && state !== 'Z' ? [Number(group)] : [];
    });
    return [...new Set(groups)];
  }
}

/** The fields after the process's name. */
function readStat(pid: string): string[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    return stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  } catch {
    return [];
  }
}

/** Returns whether the group exists. */
function signalGroup(group: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, signal);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
