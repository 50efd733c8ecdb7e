import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from '../../scripts/zookeeper/cache';
import { formatArguments, readArguments } from './arguments';
import { check } from './checker';
import { LATENCIES } from './cluster';
import { now, readHistory } from './history';
import { explain, summarize } from './report';
import { run } from './run';

/** A round spares one replica, and needs another that can bear every fault. */
const MAX_RELEASED = Object.keys(LATENCIES).length - 2;

async function main(): Promise<void> {
  const given = readArguments('chaos', {
    seed: randomInt(1_000_000),
    duration: 0,
    faults: 100,
    'session-timeout': 2000,
    jobs: 4,
    released: 0,
    stock: false as boolean,
    throttling: false as boolean,
    tls: false as boolean,
  });
  const {
    seed,
    duration,
    faults,
    jobs,
    released,
    stock: isStock,
    throttling: isThrottling,
    tls: hasTls,
    'session-timeout': sessionTimeout,
  } = given;
  if (released > MAX_RELEASED) throw new RangeError(`--released takes at most ${MAX_RELEASED}`);
  const hasAuth = seed % 2 === 0;
  const folder = mkdtempSync(join(cacheFolder('chaos'), `seed-${seed}-`));
  const command = `npm run chaos -- ${formatArguments(given)}`;
  console.log(`${command} (${hasAuth ? 'with' : 'no'} auth)`);

  const startedAt = now();
  const plan = {
    seed,
    duration: duration * 1000,
    faults,
    sessionTimeout,
    isStock,
    isThrottling,
    hasAuth,
    hasTls,
    released,
    jobs,
    folder,
  };
  const failures = await run(plan, (count) =>
    console.log(`${((now() - startedAt) / 1000).toFixed(0).padStart(5)} s  ${count} faults`),
  );
  const history = await readHistory(folder);
  const verdict = check(history);
  const { violations } = verdict;
  violations.push(...failures);
  if (violations.length === 0 && verdict.unfencedLosses === 0) {
    const message = 'the unfenced counters lost nothing, so this run did not put fencing to the test';
    violations.push({ check: 'control', message, from: now(), until: now() });
  }
  console.log(`\n${summarize(history, verdict)}`);
  if (violations.length === 0) return rmSync(folder, { recursive: true });

  for (const kind of new Set(violations.map((violation) => violation.check))) {
    const ofKind = violations.filter((violation) => violation.check === kind);
    console.log(`\nFirst of ${ofKind.length}. ${explain(history, ofKind[0]!)}`);
  }
  console.log(`\nThe whole history is in ${folder}`);
  console.log(`Same faults: ${command}`);
  process.exitCode = 1;
}

// Exit handlers, which kill paused replicas, do not run when a signal ends the process.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
void main();
