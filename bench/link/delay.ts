import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { now } from '../clock';

/** Calls back after one fixed time, so the alarms ring in the order in which they were set. */
class Alarms {
  private readonly callbacks: (() => void)[] = [];
  private readonly thread = new Worker(join(__dirname, 'alarm-thread.js'));

  constructor(private readonly milliseconds: number) {
    this.thread.on('message', () => this.callbacks.shift()!()).unref();
  }

  set(callback: () => void): void {
    this.callbacks.push(callback);
    this.thread.postMessage(now() + this.milliseconds);
  }
}

const alarmsByDelay = new Map<number, Alarms>();

/** A `setTimeout` that is never early, and is exact to a fraction of a millisecond. */
export function delay(milliseconds: number, callback: () => void): void {
  if (milliseconds === 0) return callback();
  if (!alarmsByDelay.has(milliseconds)) alarmsByDelay.set(milliseconds, new Alarms(milliseconds));
  alarmsByDelay.get(milliseconds)!.set(callback);
}
