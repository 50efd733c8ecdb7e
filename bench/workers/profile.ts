import childProcess, { type ForkOptions } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';

export async function withProfile<T>(file: string, work: () => Promise<T>): Promise<T> {
  const inspector = new Session();
  inspector.connect();
  await inspector.post('Profiler.enable');
  await inspector.post('Profiler.start');
  const result = await work();
  writeFileSync(file, JSON.stringify((await inspector.post('Profiler.stop')).profile));
  inspector.disconnect();
  return result;
}

/** The module passes no Node options on to its child process, so they are added on the way. */
export function profileForkedChildren(folder: string): void {
  const { fork } = childProcess;
  const execArgv = ['--cpu-prof', `--cpu-prof-dir=${folder}`, `--cpu-prof-name=child-of-${process.pid}.cpuprofile`];
  childProcess.fork = ((path: string, args: string[], options: ForkOptions) =>
    fork(path, args, { ...options, execArgv: [...(options.execArgv ?? []), ...execArgv] })) as typeof fork;
}
