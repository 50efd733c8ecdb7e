import { readArguments } from '../arguments';
import { timeFailovers } from './failover';
import { soakMemory } from './memory';

async function main(): Promise<void> {
  const given = readArguments('soak', { locks: 1_000_000, waits: 100_000, 'leader-kills': 10 });
  const { locks, waits, 'leader-kills': leaderKills } = given;
  const failures = [
    ...(locks + waits > 0 ? await soakMemory(locks, waits) : []),
    ...(leaderKills > 0 ? await timeFailovers(leaderKills) : []),
  ];
  console.log(failures.length === 0 ? 'Passed' : `Failed: ${failures.join('; ')}`);
  process.exitCode = failures.length === 0 ? 0 : 1;
}

void main();
