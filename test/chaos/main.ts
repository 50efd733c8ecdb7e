import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from '../../scripts/zookeeper/cache';
import { readWholeNumbers } from './arguments';
import { check } from './checker';
import { now, readHistory } from './history';
import { explain, summarize } from './report';
import { run } from './run';

async function main(): Promise<void> {
  const given = readWholeNumbers('chaos', { seed: randomInt(1_000_000), duration: 60, 'session-timeout': 2000 });
  const { seed, duration, 'session-timeout': sessionTimeout } = given;
  const hasAuth = seed % 2 === 0;
  const folder = mkdtempSync(join(cacheFolder('chaos'), `seed-${seed}-`));
  console.log(`Seed ${seed}, ${duration} s, session timeout ${sessionTimeout} ms, ${hasAuth ? 'with' : 'no'} auth`);

  const startedAt = now();
  const failures = await run({ seed, duration: duration * 1000, sessionTimeout, hasAuth, folder }, (faults) =>
    console.log(`${((now() - startedAt) / 1000).toFixed(0).padStart(5)} s  ${faults.join(', ')}`),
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
  console.log(
    `Same faults: npm run chaos -- --seed ${seed} --duration ${duration} --session-timeout ${sessionTimeout}`,
  );
  process.exitCode = 1;
}

// Exit handlers, which kill paused replicas, do not run when a signal ends the process.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
void main();
