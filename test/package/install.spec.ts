import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { type Ensemble, startZookeeper } from '../../scripts/zookeeper/launcher';
import { INSTALL_TIMEOUT, run, Workspace } from '../consumers/consumer';

let workspace: Workspace;
let zookeeper: Ensemble;

beforeAll(async () => {
  workspace = await Workspace.create();
  zookeeper = await startZookeeper();
});

afterAll(async () => {
  await zookeeper?.stop();
  await workspace?.remove();
});

async function expectEsmAppToLock(source: string) {
  const app = await workspace.install('nest12-esm', source);
  await run(app, ['node_modules/.bin/tsc']);

  const output = await run(app, [process.execPath, 'dist/main.js'], { ZOOKEEPER: zookeeper.connect });
  expect(output).toContain(JSON.stringify({ during: ['this process'], after: [] }));
}

describe('the tarball', { timeout: INSTALL_TIMEOUT }, () => {
  it('satisfies publint', async () => {
    expect(await run('.', ['node_modules/.bin/publint', '--strict', workspace.tarball])).toContain('All good');
  });

  it('has types that every module resolution finds', async () => {
    expect(await run('.', ['node_modules/.bin/attw', workspace.tarball])).toContain('No problems found');
  });

  it('works in a Nest 12 ESM app', () => expectEsmAppToLock(workspace.tarball));

  it('works in a Nest 11 CommonJS app under Jest, before the addon is built and after', async () => {
    const app = await workspace.install('nest11-jest', '--ignore-scripts', workspace.tarball);
    const jest = (file: string) => run(app, ['node_modules/.bin/jest', file], { ZOOKEEPER: zookeeper.connect });
    await run(app, ['node_modules/.bin/tsc']);

    expect(await jest('no-addon.spec')).toMatch(/Tests: +(\d+) passed, \1 total/);
    await run(app, ['npm', 'rebuild', 'zookeeper']);
    expect(await jest('zookeeper.spec')).toMatch(/Tests: +(\d+) passed, \1 total/);
  });
});

describe('a git URL', { timeout: INSTALL_TIMEOUT }, () => {
  it('builds the package as it installs', async () => {
    // A repository of its own, so that uncommitted changes are tested too.
    const repository = join(workspace.folder, 'repository.git');
    const author = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgSign=false'];
    const git = ['git', ...author, '--git-dir', repository, '--work-tree', '.'];
    await run('.', ['git', 'init', '--bare', repository]);
    await run('.', [...git, 'add', '--all']);
    await run('.', [...git, 'commit', '--no-verify', '--message', 'Snapshot']);

    await expectEsmAppToLock(`git+${pathToFileURL(repository).href}`);
  });
});
