// The contestants that use the addon's native object in process, with no lock library.
import { setTimeout as sleep } from 'node:timers/promises';
import ZooKeeper from 'zookeeper';
import { now } from '../clock';
import { LEASE } from '../job';
import type { WithLock } from './callers';
import { serve } from './serve';

type Done = (code: number) => void;

interface Native {
  emit(event: string): void;
  init(options: object): unknown;
  a_create(path: string, data: string, flags: number, done: Done): number;
  a_delete_(path: string, version: number, done: Done): number;
}

const ROOT = '/bare';
const [PERSISTENT, EPHEMERAL] = [0, 1];
const ANY_VERSION = -1;
const NODE_EXISTS = -110;
const RETRY_INTERVAL = 500;

const { native } = new ZooKeeper({}) as unknown as { native: Native };

/** Resolves with false if the node exists. */
function request(send: (done: Done) => number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const done: Done = (code) =>
      code === 0 || code === NODE_EXISTS ? resolve(code === 0) : reject(new Error(`ZooKeeper error ${code}`));
    const refusal = send(done);
    if (refusal !== 0) done(refusal);
  });
}

/** With nobody to contend with, this is the floor: one create and one delete. */
function createRetryDelete(giveUpAt: number): WithLock {
  return async (name, section) => {
    const path = `${ROOT}/${name as string}`;
    while (!(await request((done) => native.a_create(path, '', EPHEMERAL, done)))) {
      await sleep(Math.max(0, Math.min(RETRY_INTERVAL, giveUpAt - now())));
      // Serving everyone who still waits would take half a second each.
      if (now() >= giveUpAt - 1) return;
    }
    await section();
    await request((done) => native.a_delete_(path, ANY_VERSION, done));
  };
}

void serve(async (connect) => {
  await new Promise<void>((connected) => {
    native.emit = (event) => event === 'connect' && connected();
    native.init({ connect, timeout: LEASE, debug_level: 0, host_order_deterministic: true });
  });
  await request((done) => native.a_create(ROOT, '', PERSISTENT, done));
  return (job) => (job.contestant === 'unlocked' ? (_name, section) => section() : createRetryDelete(job.endAt));
});
