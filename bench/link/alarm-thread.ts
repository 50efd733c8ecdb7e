// Answers each message, which is a time, at that time. Node's timers count whole milliseconds; Atomics.wait does not.
import { parentPort } from 'node:worker_threads';
import { now } from '../clock';

const neverNotified = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));

parentPort!.on('message', (dueAt: number) => {
  Atomics.wait(neverNotified, 0, 0, dueAt - now());
  parentPort!.postMessage(null);
});
