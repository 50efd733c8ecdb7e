// Prints the time and memory that a number of waiters, or of held locks, costs a new process. Needs --expose-gc.
import { execFileSync } from 'node:child_process';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { startApplication } from '../application';
import type { Figures } from '../figures';
import { lockModule } from '../lock-module';

/** Builds up `count` of something, and returns what winds them down. */
type Load = (locks: ZookeeperLockService, count: number) => Promise<() => Promise<unknown>>;

const nothing = (): void => {};

const LOADS = {
  async waiters(locks, count) {
    const holder = await locks.acquire('crowded');
    const waiters = Array.from({ length: count }, () => locks.withLock('crowded', nothing));
    await nextTurn();
    return () => Promise.all([holder.release(), ...waiters]);
  },
  async held(locks, count) {
    const held = await Promise.all(Array.from({ length: count }, (_, index) => locks.acquire(`held-${index}`)));
    return () => Promise.all(held.map((lock) => lock.release()));
  },
} satisfies Record<string, Load>;

export type LoadName = keyof typeof LOADS;

/** A lock's node is watched once it has been held for 100 ms. Both sizes are weighed with that done. */
async function settle(locks: ZookeeperLockService): Promise<void> {
  await sleep(150);
  await locks.inspect('any');
}

function liveBytes(): number {
  gc!();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

function childMegabytes(): number {
  const children = execFileSync('ps', ['-o', 'rss=,comm=', '--ppid', String(process.pid)], { encoding: 'utf8' });
  const client = children.split('\n').find((line) => !line.endsWith(' ps'))!;
  return (parseInt(client) * 1024) / 1e6;
}

async function measure(locks: ZookeeperLockService, load: Load, count: number): Promise<Figures> {
  const bytesBefore = liveBytes();
  const startedAt = performance.now();
  const windDown = await load(locks, count);
  const pausedAt = performance.now();
  await settle(locks);
  const bytes = liveBytes() - bytesBefore;
  const childRss = childMegabytes();
  const resumedAt = performance.now();
  await windDown();
  const time = pausedAt - startedAt + performance.now() - resumedAt;
  return { time, memory: bytes / 1e6, bytesEach: bytes / count, childRss };
}

async function main([connect, loadName, warmUpCount, count]: string[]): Promise<void> {
  const app = await startApplication({ imports: [lockModule(connect!)] });
  const run = (size?: string): Promise<Figures> =>
    measure(app.get(ZookeeperLockService), LOADS[loadName as LoadName], Number(size));
  // Cold code would inflate the smaller size, and so hide growth.
  for (let pass = 0; pass < 3; pass++) await run(warmUpCount);
  console.log(JSON.stringify(await run(count)));
  await app.close();
}

void main(process.argv.slice(2));
