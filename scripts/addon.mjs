// Builds the addon of zookeeper 7.3.0, whose own install script fails on Node 26. Once a release of it compiles there,
// delete this file and the lines that name it, and allow that script again in package.json.
//
// It is the package's `preinstall` script, because npm runs those of all packages before any `install` script.
// zookeeper's own then finds the addon built.
import { spawnSync } from 'node:child_process';
import { chmodSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const require = createRequire(import.meta.url);

function succeeds(action) {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}

/** V8 has dropped the name `DEFAULT`. `{}` is the same value on every version. */
function patch(file) {
  // Replaced, not written to: with pnpm the file is a hard link into a store that other projects share.
  writeFileSync(`${file}.patched`, readFileSync(file, 'utf8').replaceAll(', DEFAULT, ReadOnly)', ', {}, ReadOnly)'));
  renameSync(`${file}.patched`, file);
}

function compile(folder) {
  console.error('Compiling the addon of the "zookeeper" package');
  const build = spawnSync('node scripts/prepublish.js && node-gyp rebuild', {
    cwd: folder,
    shell: true,
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
  if (build.status === 0) return;
  console.error(build.stdout + build.stderr);
  console.error('The addon did not compile. On Linux it needs python3, make and g++.');
  process.exit(1);
}

// In a checkout, npm 12 runs `preinstall` before there are any packages. `prepare` comes back here afterwards.
const isInstalled = succeeds(() => require.resolve('zookeeper'));
const isBuilt = succeeds(() => require('zookeeper'));
if (isInstalled && !isBuilt) {
  const folder = dirname(require.resolve('zookeeper/package.json'));
  patch(join(folder, 'src/node-zk.cpp'));
  compile(folder);
}

// The commands must be executable when they are packed, or pnpm makes them so. It then caches that change as this
// script's whole result, and on later installs skips the script and leaves the addon unbuilt.
for (const command of Object.values(require('../package.json').bin)) succeeds(() => chmodSync(command, 0o755));
