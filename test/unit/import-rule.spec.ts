// Lints a made-up lib/ with the project's configuration, so that a pattern that stops matching is noticed.
import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';

function refusedFiles(files: Record<string, string>) {
  const folder = mkdtempSync(join(tmpdir(), 'import-rule-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  copyFileSync('.oxlintrc.json', join(folder, '.oxlintrc.json'));
  for (const [file, code] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), code);
  }
  const { stdout } = spawnSync(resolve('node_modules/.bin/oxlint'), ['-f', 'json'], { cwd: folder, encoding: 'utf8' });
  const { diagnostics } = JSON.parse(stdout) as { diagnostics: { filename: string }[] };
  return [...new Set(diagnostics.map(({ filename }) => filename))].sort();
}

const importing = (source: string) => `import type { A } from '${source}';\nexport type B = A;\n`;

/** One file for each import, named after it. */
function filesOf(importsByFolder: Record<string, string[]>) {
  return Object.fromEntries(
    Object.entries(importsByFolder).flatMap(([folder, sources]) =>
      sources.map((source) => [join('lib', folder, `from-${source.replaceAll('/', '_')}.ts`), importing(source)]),
    ),
  );
}

it('refuses imports that run upwards, and no others', () => {
  const allowed = filesOf({
    '.': ['./nest/a', './zookeeper/a'],
    nest: ['../errors', '../zookeeper-lock.service', '../runtime/a', '../lock/format/a', '@nestjs/core'],
    runtime: ['../errors', '../zookeeper-lock.options', '../jobs/a'],
    jobs: ['../errors', '../lock/a', '../zookeeper/a'],
    lock: ['../errors', './local/a', '../zookeeper/a'],
    'lock/local': ['../../errors', '../call', '../recipes/a', '../../zookeeper/a'],
    'lock/recipes': ['../../errors', '../format/a', '../../zookeeper/a'],
    zookeeper: ['../errors', './child/a'],
    'zookeeper/child': ['../client', 'zookeeper'],
  });
  const refused = filesOf({
    '.': ['zookeeper'],
    nest: ['..', '../zookeeper-lock.module', '../testing/a', 'zookeeper'],
    runtime: ['../zookeeper-lock.service', '../nest/a', 'zookeeper'],
    jobs: ['../zookeeper-lock.options', '../runtime/a', '@nestjs/common', 'zookeeper'],
    lock: ['../jobs/a', '../index', '@nestjs/common', 'zookeeper'],
    'lock/local': ['../locker', '../../jobs/a', 'zookeeper'],
    'lock/recipes': ['../local/a', '../locker', '../../runtime/a', 'zookeeper'],
    zookeeper: ['../lock/format/a', 'zookeeper'],
    'zookeeper/child': ['../../lock/a', '@nestjs/common'],
  });

  expect(refusedFiles({ ...allowed, ...refused })).toEqual(Object.keys(refused).sort());
});

it('refuses a cycle, even of types, and a require() outside the child process', () => {
  const load = "export const addon = require('zookeeper');\n";
  const files = {
    'lib/lock/a.ts': "import type { B } from './b';\nexport type A = B[];\n",
    'lib/lock/b.ts': importing('./a'),
    'lib/zookeeper/load.ts': load,
    'lib/zookeeper/child/load.ts': load,
  };

  expect(refusedFiles(files)).toEqual(['lib/lock/a.ts', 'lib/lock/b.ts', 'lib/zookeeper/load.ts']);
});
