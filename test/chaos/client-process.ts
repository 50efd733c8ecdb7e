import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';

/** Reports the pid of each ZooKeeper client that the library forks in this process, and `undefined` when it exits. */
export function followClientProcess(onChange: (pid: number | undefined, signal?: string | null) => void): void {
  let latest: ChildProcess | undefined;
  subscribe('child_process', (message) => {
    const { process: child } = message as { process: ChildProcess };
    child.once('spawn', () => {
      if (child.spawnargs.includes('side-session')) return;
      latest = child;
      onChange(child.pid);
    });
    child.once('exit', (_code, signal) => latest === child && onChange(undefined, signal));
  });
}
