import { cp, readFile, rm, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { type Ensemble, startZookeeper } from '../../scripts/zookeeper/launcher';
import { INSTALL_TIMEOUT, run, Workspace } from '../consumers/consumer';

const PACKAGE = 'nestjs-zookeeper-lock';
const NODE_MAJOR = parseInt(process.versions.node);

let workspace: Workspace;
let zookeeper: Ensemble;
let npmNeedsApproval: boolean;

beforeAll(async () => {
  workspace = await Workspace.create();
  zookeeper = await startZookeeper();
  npmNeedsApproval = parseInt(await run('.', ['npm', '--version'])) >= 12;
});

afterAll(async () => {
  await zookeeper?.stop();
  await workspace?.remove();
});

async function approveAndBuild(app: string, env?: NodeJS.ProcessEnv) {
  await run(app, ['npm', 'install-scripts', 'approve', PACKAGE], env);
  await run(app, ['npm', 'rebuild', PACKAGE], env);
}

/** Resolves with an environment in which this package manager comes first. */
async function getPackageManager(name: string) {
  const prefix = join(workspace.folder, name);
  await run('.', ['npm', 'install', '--global', '--prefer-offline', '--prefix', prefix, name]);
  return { PATH: join(prefix, 'bin') + delimiter + process.env.PATH };
}

async function expectToLock(app: string) {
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

  it('works in a Nest 12 ESM app', async () => {
    const app = await workspace.install('nest12-esm', workspace.tarball);
    if (npmNeedsApproval) await approveAndBuild(app);

    await expectToLock(app);
  });

  // Only on a recent Node: npm 12 does not run on 20, and each of these two costs compiles of the addon.
  it.runIf(NODE_MAJOR >= 24)('needs one approval with npm 12', async () => {
    const env = await getPackageManager('npm@12');
    const app = await workspace.copy('nest12-esm');
    expect(await run(app, ['npm', 'install', '--include=dev', workspace.tarball], env)).toContain('scripts blocked');
    await approveAndBuild(app, env);

    await expectToLock(app);
  });

  it.runIf(NODE_MAJOR >= 24)('needs one approval with pnpm, which also serves the next clean install', async () => {
    const env = await getPackageManager('pnpm@12');
    const app = await workspace.copy('nest12-esm');
    const pnpm = (...args: string[]) =>
      run(app, ['pnpm', '--store-dir', join(workspace.folder, 'store'), ...args], env);
    await cp(workspace.tarball, join(app, 'lock.tgz'));
    await expect(pnpm('add', './lock.tgz')).rejects.toThrow('ERR_PNPM_IGNORED_BUILDS');
    await pnpm('approve-builds', `${PACKAGE}@file:lock.tgz`, '!zookeeper');
    // pnpm may restore a package that it has built from its store, but the addon lies outside ours.
    await rm(join(app, 'node_modules'), { recursive: true });
    await pnpm('install');

    await expectToLock(app);
  });

  it('has its two commands', async () => {
    const app = await workspace.install('nest12-esm', '--ignore-scripts', workspace.tarball);

    expect(await run(app, [`node_modules/.bin/${PACKAGE}`, '--help'])).toContain('Usage');
    expect(await run(app, [`node_modules/.bin/${PACKAGE}-server`, '--help'])).toContain('Runs a ZooKeeper');
  });

  it('works in a Nest 11 CommonJS app under Jest, before the addon is built and after', async () => {
    const app = await workspace.install('nest11-jest', '--ignore-scripts', workspace.tarball);
    const jest = (file: string) => run(app, ['node_modules/.bin/jest', file], { ZOOKEEPER: zookeeper.connect });
    await run(app, ['node_modules/.bin/tsc']);

    expect(await jest('no-addon.spec')).toMatch(/Tests: +(\d+) passed, \1 total/);
    await (npmNeedsApproval ? approveAndBuild(app) : run(app, ['npm', 'rebuild', PACKAGE]));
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

    const url = `git+${pathToFileURL(repository).href}`;
    const app = await workspace.install('nest12-esm', ...(npmNeedsApproval ? ['--allow-git=all'] : []), url);
    if (npmNeedsApproval) {
      // `npm install-scripts approve` takes only the URLs of hosts that it knows, such as GitHub.
      const manifest = join(app, 'package.json');
      const approved = { ...JSON.parse(await readFile(manifest, 'utf8')), allowScripts: { [url]: true } };
      await writeFile(manifest, JSON.stringify(approved));
      await run(app, ['npm', 'rebuild', PACKAGE]);
    }

    await expectToLock(app);
  });
});
