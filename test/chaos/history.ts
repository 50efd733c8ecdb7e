import { createReadStream, openSync, readdirSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Job } from './jobs';

/** A number is a semaphore's count of permits. */
export type Mode = 'exclusive' | 'shared' | number;

export const ENSEMBLE = 'ensemble';

export type Fact =
  // The library's last check of the lock came between `grantedAt` and this event.
  | { type: 'begin'; hold: number; names: string[]; mode: Mode; grantedAt: number }
  | { type: 'token'; hold: number; token: string }
  | { type: 'told'; hold: number; reason: string }
  | { type: 'end'; hold: number; wasTold: boolean }
  // The event loop stood still from `since`, and has now caught up.
  | { type: 'thawed'; since: number }
  // A scheduled job's handler began as that hold. `tick` is its due time, in epoch milliseconds.
  | { type: 'tick'; hold: number; tick: number }
  // The library said that the ticks from `first` to `last` were not run, or that an attempt at one was cut off.
  | { type: 'reported'; job: string; first: number; last: number; attempt?: number }
  // This replica said that it did not run the tick, for another reason than that it had been run.
  | { type: 'skipped'; job: string; tick: number; cause: string }
  // It held a job's lock from `since`, also while it claimed the tick and recorded its end.
  | { type: 'job released'; job: string; since: number }
  | { type: 'jobs'; jobs: Job[]; wallClock: number }
  // Each job has succeeded at the last tick before `until`, or at a later one.
  | { type: 'ticks settled'; until: number }
  | { type: 'lost'; name: string; reason: string }
  | { type: 'connection'; state: string; detail: string }
  | { type: 'error'; message: string }
  // The target is a replica's letter, or `ENSEMBLE`.
  | { type: 'fault' | 'healed'; fault: string; target: string }
  | { type: 'diverged'; server: number }
  | { type: 'killed'; target: string }
  | { type: 'write'; name: string; writer: string; token: string; accepted: boolean; fenced: number; unfenced: number };

/** `by` names one process: a replica that restarts gets a new name. */
export type Event = Fact & { at: number; by: string };

/** Milliseconds on the monotonic clock, which all processes of a host share. */
export function now(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** Writes one process's events. Each is in the kernel's hands when `record` returns, so it survives `kill -9`. */
export class Recorder {
  private readonly file: number;

  constructor(
    folder: string,
    private readonly by: string,
  ) {
    this.file = openSync(join(folder, `${by}.jsonl`), 'a');
  }

  record(fact: Fact): void {
    writeSync(this.file, `${JSON.stringify({ at: now(), by: this.by, ...fact })}\n`);
  }
}

/** The events of all processes, in order of time. */
export async function readHistory(folder: string): Promise<Event[]> {
  const history: Event[] = [];
  for (const file of readdirSync(folder).filter((name) => name.endsWith('.jsonl'))) {
    for await (const line of createInterface({ input: createReadStream(join(folder, file)) })) {
      // A kill can cut a write short at a page boundary.
      if (line.endsWith('}')) history.push(JSON.parse(line) as Event);
    }
  }
  return history.sort((a, b) => a.at - b.at);
}
