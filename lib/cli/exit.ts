import { constants } from 'node:os';

/** From sysexits.h and the shell, so that few commands under `run` use the same numbers. */
export enum ExitStatus {
  Usage = 64,
  Unreachable = 69,
  Failed = 70,
  Busy = 75,
  Lost = 76,
  NotExecutable = 126,
  NotFound = 127,
}

/** How a process ended: with a status, or by a signal. */
export type Ending = number | NodeJS.Signals;

/** A shell stops its loop or script at Ctrl-C only if we die of the signal. Other signals could dump core. */
export const STOP_SIGNALS: readonly NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP'];

export function endAs(ending: Ending): void {
  process.exitCode = typeof ending === 'number' ? ending : 128 + constants.signals[ending];
  if (typeof ending === 'number' || !STOP_SIGNALS.includes(ending)) return;
  process.removeAllListeners(ending);
  process.kill(process.pid, ending);
}
