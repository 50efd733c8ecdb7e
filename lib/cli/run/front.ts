// The process that the user started. It holds no lock: a kill -9 would free that while the command still ran. It passes
// signals to the holder, which outlives it for as long as it takes to end the command.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { type Invocation, SECRET_VARIABLES } from '../arguments';
import { endAs, ExitStatus, STOP_SIGNALS } from '../exit';
import { tell } from '../output';

/** The invocation comes first, and signals follow. */
export type HolderMessage = Invocation | NodeJS.Signals;

const PASSED_SIGNALS = [...STOP_SIGNALS, 'SIGQUIT', 'SIGUSR1', 'SIGUSR2', 'SIGWINCH'] as const;

export async function runUnderLock(invocation: Invocation): Promise<void> {
  const holder = fork(join(__dirname, 'holder.js'), [], {
    execArgv: [],
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !SECRET_VARIABLES.includes(name))),
    // Out of reach of whatever is sent to our process group.
    detached: true,
    serialization: 'advanced',
  });
  // A write can fail only when the holder is going, which its exit event reports.
  const send = (message: HolderMessage): void => void holder.send(message, () => {});
  const suspend = (): void => {
    send('SIGSTOP');
    // With no listener left, this stops us here until `fg` or `bg`.
    process.kill(process.pid, 'SIGTSTP');
    process.once('SIGTSTP', suspend);
    send('SIGCONT');
  };
  send(invocation);
  for (const signal of PASSED_SIGNALS) process.on(signal, () => send(signal));
  process.once('SIGTSTP', suspend);

  const [status, signal] = (await once(holder, 'exit')) as [number, null] | [null, NodeJS.Signals];
  if (signal === null || STOP_SIGNALS.includes(signal)) return endAs(signal ?? status);
  tell(`The lock was lost: the process that held it died of ${signal}`);
  endAs(ExitStatus.Lost);
}
