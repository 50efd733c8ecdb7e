// Takes a fresh clone to a running task. Plain JavaScript without dependencies, because it runs before any install.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';

const LIBRARY = { script: 'build', label: 'the library' };
const TOOLS = { script: 'build:tools', label: 'the tools' };
const SAMPLE_APP = { script: 'build:sample', label: 'the sample app' };
const LOCAL_SERVER = { script: 'build:server', label: 'the local server' };

const TASKS = {
  zookeeper: { builds: [LOCAL_SERVER], args: ['dist/local-server/zookeeper/local-server.js'] },
  demo: { builds: [LIBRARY, TOOLS, SAMPLE_APP], args: ['build/scripts/demo/main.js'] },
  test: { builds: [LIBRARY, TOOLS, SAMPLE_APP, LOCAL_SERVER], args: ['node_modules/vitest/vitest.mjs', 'run'] },
  chaos: { builds: [LIBRARY, TOOLS], args: ['build/test/chaos/main.js'] },
  soak: { builds: [LIBRARY, TOOLS], args: ['--expose-gc', 'build/test/chaos/soak/main.js'] },
  bench: { builds: [LIBRARY, TOOLS, SAMPLE_APP], args: ['build/bench/main.js'] },
};

function packagesAreInstalled() {
  const { dependencies, devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  // npm writes its hidden lockfile last, so an interrupted install lacks it.
  const expected = ['.package-lock.json', ...Object.keys({ ...dependencies, ...devDependencies })];
  return expected.every((name) => existsSync(`node_modules/${name}`));
}

async function runOrExit(program, args) {
  const child = spawn(program, args, { stdio: 'inherit' });
  const forward = (signal) => child.kill(signal);
  process.on('SIGTERM', forward);
  const [code] = await once(child, 'exit');
  process.off('SIGTERM', forward);
  if (code !== 0) process.exit(code ?? 1);
}

const [name, ...taskArgs] = process.argv.slice(2);
if (!Object.hasOwn(TASKS, name)) {
  console.error(`Usage: node scripts/run.mjs <${Object.keys(TASKS).join('|')}> [arguments]`);
  process.exit(2);
}

if (!packagesAreInstalled()) {
  console.error('Installing npm packages');
  await runOrExit('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error']);
}
for (const { script, label } of TASKS[name].builds) {
  console.error(`Building ${label}`);
  await runOrExit('npm', ['run', '--silent', script]);
}
// Every time: a compile may have been interrupted, or made for another version of Node.
await runOrExit('npm', ['run', '--silent', 'build:addon']);
await runOrExit(process.execPath, [...TASKS[name].args, ...taskArgs]);
