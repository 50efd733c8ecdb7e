// The child process: the only place where the native addon is loaded. It must spawn nothing, because the addon's
// socket would leak into the new process.
import { leaseNow } from '../clock';
import type { Addon } from './handle';
import type { ChildEvent, ChildMessage, RequestBatch, StartMessage } from './messages';
import { SessionKeeper } from './session-keeper';

const MAX_BATCH = 256;

let keeper: SessionKeeper | undefined;
let outbox: ChildEvent[] = [];
let respondUntil = Infinity;
let ended = false;

function emit(event: ChildEvent): void {
  if (ended) return;
  ended = event[0] === 'ended';
  if (outbox.push(event) > 1) return;
  if (keeper?.inFlight) setImmediate(flushWhenQuiet, 1);
  // Not a turn later: after each reply the addon looks its server's address up, and the caller would wait for that.
  else queueMicrotask(flush);
}

/** The addon reads one reply per turn of the event loop, so this waits for as long as each turn brings another. */
function flushWhenQuiet(lengthIfBusy: number): void {
  const isBusy = keeper?.inFlight && outbox.length >= lengthIfBusy && outbox.length < MAX_BATCH;
  if (isBusy && !ended) setImmediate(flushWhenQuiet, outbox.length + 1);
  else flush();
}

function flush(): void {
  // Capped, so that an application that wakes from a stall cannot rely on a session that we have closed since.
  const message: ChildMessage = [ended ? 0 : Math.min(keeper?.leaseUntil ?? 0, respondUntil), outbox];
  outbox = [];
  process.send?.(message, () => {});
  // The session goes now; the process stays until the application has read why.
  if (ended) void keeper?.close();
}

function loadAddon(): Addon | undefined {
  try {
    return require('zookeeper') as Addon;
  } catch (error) {
    const advice =
      'Install python3, make and g++, then run "npm rebuild nestjs-zookeeper-lock". If your package manager skips ' +
      'install scripts, allow that of this package first ("npm install-scripts approve nestjs-zookeeper-lock", or ' +
      '"pnpm approve-builds" for it and not for "zookeeper")';
    const cause = (error as Error).message.trim().split('\n')[0];
    emit(['ended', `the native addon of the "zookeeper" package could not be loaded (${cause}). ${advice}`]);
    return undefined;
  }
}

function start(settings: StartMessage): void {
  const addon = loadAddon();
  if (!addon) return;
  keeper = new SessionKeeper(addon, settings, emit);

  const { stallTimeout } = settings;
  respondUntil = leaseNow() + stallTimeout;
  process.on('message', (batch: RequestBatch) => {
    respondUntil = leaseNow() + stallTimeout;
    if (batch.length === 0) emit(['lease']);
    else keeper?.submit(batch);
  });
  setInterval(() => {
    if (leaseNow() > respondUntil) emit(['ended', `the application was unresponsive for ${stallTimeout} ms`]);
  }, 100);
}

async function closeAndExit(): Promise<void> {
  await keeper?.close();
  process.exit();
}

// A supervisor may signal every process of the application, which still needs its locks while it drains.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => {});

process.once('message', start);
process.on('disconnect', () => void closeAndExit());
