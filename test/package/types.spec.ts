import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';

it('makes a lock on a synchronous method a compile error', () => {
  mkdirSync('.cache', { recursive: true });
  writeFileSync(
    '.cache/synchronous.ts',
    `import { DistributedLock } from 'nestjs-zookeeper-lock';
     import { of } from 'rxjs';
     export class Example {
       @DistributedLock('a') synchronous(): number { return 1; }
       @DistributedLock((id) => id) async promise<T>(id: string, value: T) { return [id, value]; }
       @DistributedLock(['a', 'b']) observable() { return of(1); }
     }`,
  );
  writeFileSync('.cache/synchronous.json', '{ "extends": "../tsconfig.json", "include": ["synchronous.ts"] }');
  const { stdout } = spawnSync('npx', ['tsc', '-p', '.cache/synchronous.json'], { encoding: 'utf8' });
  expect(stdout.match(/synchronous\.ts\(\d+/g)).toEqual(['synchronous.ts(4']);
});
