import { execFileSync, fork } from 'node:child_process';
import { join } from 'node:path';
import { type LockOptions, LockTimeoutError, type ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { startZookeeper } from '../../../scripts/zookeeper/launcher';
import { startApplication } from '../application';
import { Channel } from '../channel';
import { followClientProcess } from '../client-process';
import { awaitCleanEnsemble } from '../leftovers';
import type { Rival } from './rival';

const STEPS = 10;
const CALLERS = 200;
const WAITS_AT_ONCE = 500;
const MIB = 2 ** 20;
/** In MiB. At the full counts, the heap's limit is a leak of 2 bytes a lock or 21 a wait. */
const GROWTH_LIMITS = { heap: 1, 'application RSS': 16, 'child RSS': 8 };
const ORDERED: LockOptions[] = [{ fair: true }, { shared: true }, { permits: 2 }];

type Sample = Record<keyof typeof GROWTH_LIMITS, number>;

/** Resolves with what failed. */
export async function soakMemory(lockCount: number, waitCount: number): Promise<string[]> {
  const ensemble = await startZookeeper({ config: { forceSync: 'no' } });
  const rivalProcess = fork(join(__dirname, 'rival.js'), [ensemble.connect]);
  const rival = new Channel<Rival>(rivalProcess, {});
  const clientPids: number[] = [];
  followClientProcess((pid) => pid && clientPids.push(pid));
  const application = await startApplication({ connect: ensemble.connect });
  try {
    const samples: Sample[] = [];
    const done = { locks: 0, waits: 0 };
    for (let step = 1; step <= STEPS; step++) {
      const [locks, waits] = [Math.round((lockCount * step) / STEPS), Math.round((waitCount * step) / STEPS)];
      await takeLocks(application.locks, done.locks, locks);
      await timeOut(application.locks, rival, done.waits, waits);
      Object.assign(done, { locks, waits });
      await awaitCleanEnsemble(ensemble);
      const sample = measure(clientPids.at(-1)!);
      samples.push(sample);
      const figures = Object.entries(sample).map(([title, size]) => `${title} ${size.toFixed(1)}`);
      console.log(`${locks} locks, ${waits} waits: no node or watch left; ${figures.join(', ')} MiB`);
    }
    return [...judge(samples), ...(clientPids.length > 1 ? ['the child was replaced, which hides its growth'] : [])];
  } finally {
    rivalProcess.kill();
    await application.close();
    await ensemble.stop();
  }
}

async function takeLocks(locks: ZookeeperLockService, from: number, until: number): Promise<void> {
  let next = from;
  const caller = async () => {
    while (next < until) {
      const index = next++;
      const options = index % 10 === 0 ? ORDERED[index % ORDERED.length] : undefined;
      await locks.withLock(`lock:${index}`, async (lock) => index % 7 === 0 && lock.fencingToken(), options);
    }
  };
  await Promise.all(Array.from({ length: CALLERS }, caller));
}

/** Each wait is for a name of its own that another process holds, so each sets a watch. */
async function timeOut(locks: ZookeeperLockService, rival: Channel<Rival>, from: number, until: number): Promise<void> {
  for (let first = from; first < until; first += WAITS_AT_ONCE) {
    const calls = Array.from({ length: Math.min(WAITS_AT_ONCE, until - first) }, (_, offset): [string, LockOptions] => [
      `wait:${first + offset}`,
      { fair: offset % 5 === 0 },
    ]);
    await rival.call('hold', calls);
    const waits = calls.map(([name, options]) =>
      locks
        .withLock(name, () => Promise.reject(new Error(`${name} was granted twice`)), { ...options, waitTimeout: 100 })
        .catch((error) => {
          if (!(error instanceof LockTimeoutError)) throw error;
        }),
    );
    await Promise.all(waits);
    await rival.call('release');
  }
}

function measure(clientPid: number): Sample {
  gc!();
  const { heapUsed, rss } = process.memoryUsage();
  const childKib = Number(execFileSync('ps', ['-o', 'rss=', '-p', String(clientPid)], { encoding: 'utf8' }));
  return { heap: heapUsed / MIB, 'application RSS': rss / MIB, 'child RSS': childKib / 1024 };
}

/** Peak against peak, because RSS rises and falls with the collector. The first half includes the warm-up. */
function judge(samples: Sample[]): string[] {
  return Object.entries(GROWTH_LIMITS).flatMap(([title, limit]) => {
    const sizes = samples.map((sample) => sample[title as keyof Sample]);
    const growth = Math.max(...sizes.slice(STEPS / 2)) - Math.max(...sizes.slice(0, STEPS / 2));
    console.log(`Growth of the ${title} from the first half to the second: ${growth.toFixed(1)} MiB (limit ${limit})`);
    return growth > limit ? [`the ${title} is not flat`] : [];
  });
}
