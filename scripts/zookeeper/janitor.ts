import { spawn, type ChildProcess } from 'node:child_process';
import type { Writable } from 'node:stream';

// Each line replaces the list of pids. The pipe ends when its writer does.
const SCRIPT = 'while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -9 $pids; [ -z "$1" ] || rm -rf "$1"';

/**
 * Kills child processes and removes a folder, if given, once this process has ended. A separate process does it because exit
 * handlers miss SIGKILL, and signal handlers would compete with those of the program that uses the launcher.
 */
export class Janitor {
  private readonly pids = new Set<number>();
  private readonly pipe: Writable;

  constructor(folder: string = '') {
    // Detached, so that Ctrl-C does not reach it.
    const shell = spawn('sh', ['-c', SCRIPT, 'janitor', folder], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    shell.unref();
    this.pipe = shell.stdin;
  }

  watch(child: ChildProcess): void {
    const { pid } = child;
    if (pid === undefined) return;
    this.pids.add(pid);
    this.report();
    child.once('exit', () => {
      this.pids.delete(pid);
      this.report();
    });
  }

  /** Has it clean up now. */
  dismiss(): void {
    this.pipe.end();
  }

  private report(): void {
    if (this.pipe.writable) this.pipe.write(`${[...this.pids].join(' ')}\n`);
  }
}
