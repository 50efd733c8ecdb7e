import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';

const ACCEPTED = [
  `(<T>(work: () => Promise<T>): Promise<T> => locks.withLock('a', work));`,
  `(<T>(work: (lock: Lock) => T): Promise<T> => locks.withLock('a', (lock) => work(lock)));`,
  `locks.withLock('a', async (lock) => lock.name) satisfies Promise<string>;`,
  `locks.withLock('a', () => { throw new Error(); });`,
  `locks.withLock('a', () => JSON.parse(''));`,
  `locks.withLock('a', () => new Map().values());`,
];

const REFUSED = [
  `locks.withLock('a', function* (lock) { yield lock.name; });`,
  `locks.withLock('a', async function* () { yield 1; });`,
  `locks.withLock('a', async () => (async function* () {})());`,
];

it('compiles withLock for any work but a generator', () => {
  const opening = `import type { Lock, ZookeeperLockService } from 'nestjs-zookeeper-lock'; declare const locks: ZookeeperLockService;`;
  const lines = [opening, ...ACCEPTED, ...REFUSED];
  mkdirSync('.cache', { recursive: true });
  writeFileSync('.cache/service.ts', lines.join('\n'));
  writeFileSync('.cache/service.json', '{ "extends": "../tsconfig.json", "include": ["service.ts"] }');
  const { stdout } = spawnSync('npx', ['tsc', '-p', '.cache/service.json'], { encoding: 'utf8' });
  const failing = [...stdout.matchAll(/service\.ts\((\d+)/g)].map(([, line]) => lines[Number(line) - 1]);
  expect([...new Set(failing)], stdout).toEqual(REFUSED);
});
