/** Why this replica did not run a tick. */
export type SkipCause = 'alreadyRun' | 'stillRunning' | 'stillWaiting' | 'lockTaken' | 'shuttingDown' | 'unavailable';

/**
 * What happens to scheduled jobs. `name` is the lock's, `tick` is a due time, and `runTime` is in milliseconds. One
 * replica of the cluster emits `tickInterrupted` and `ticksMissed`; the others are about this process.
 */
export type JobEvent = { name: string; job: string } & (
  | { type: 'tickSkipped'; tick: Date; cause: SkipCause; reason: string }
  | { type: 'tickStarted'; tick: Date; attempt: number }
  | { type: 'tickSucceeded'; tick: Date; attempt: number; runTime: number }
  | { type: 'tickFailed'; tick: Date; attempt: number; runTime: number; error: unknown }
  | { type: 'tickInterrupted'; tick: Date; attempt: number; host: string; pid: number }
  | { type: 'ticksMissed'; first: Date; last: Date }
);
