import { execFileSync, spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { isAbsolute, join, relative } from 'node:path';
import { cacheFolder } from './cache';

export function hasApt(): boolean {
  return spawnSync('apt-get', ['--version']).status === 0;
}

/**
 * Installs whichever of these packages are missing. That needs root: anyone else gets an error with the command to
 * run. A JDK is `default-jdk-headless`.
 */
export function ensureDebianPackages(names: string[]): void {
  const missing = names.filter((name) => !isInstalled(name));
  if (missing.length === 0) return;
  if (!hasApt()) throw new Error(`This needs Debian or Ubuntu, for the packages ${missing.join(', ')}`);
  if (process.getuid?.() !== 0) throw new Error(`Packages are missing. Run: sudo apt-get install ${missing.join(' ')}`);

  console.error(`Installing ${missing.join(', ')} with apt`);
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  execFileSync('apt-get', ['update', '-qq'], { env, stdio: 'inherit' });
  execFileSync('apt-get', ['install', '-qq', '--no-install-recommends', ...missing], { env, stdio: 'inherit' });
}

/**
 * Unpacks packages into `.cache/debian/<name>`, once and without root, and returns that folder. Of their direct
 * dependencies, only those that match `dependencies` come along.
 */
export function unpackDebianPackages(name: string, packages: string[], dependencies?: RegExp): string {
  const cache = cacheFolder('debian');
  const root = join(cache, name);
  if (fs.existsSync(root)) return root;

  console.error(`Downloading ${packages.join(', ')} into ${relative('.', root)}`);
  const work = fs.mkdtempSync(`${root}-`);
  // Package lists of our own: the system's may be absent or stale, and only root can update them.
  const ownState = ['-o', `Dir::State::Lists=${work}/lists`, '-o', `Dir::Cache=${work}`];
  const apt = (program: string, ...args: string[]): string =>
    execFileSync(program, [...ownState, ...args], { cwd: work, encoding: 'utf8', stdio: 'pipe' });
  try {
    fs.mkdirSync(join(work, 'lists/partial'), { recursive: true });
    apt('apt-get', 'update');
    const needed = (dependencies && apt('apt-cache', 'depends', '--important', ...packages).match(dependencies)) ?? [];
    apt('apt-get', 'download', ...packages, ...needed);

    const unpacked = join(work, 'root');
    for (const archive of fs.readdirSync(work).filter((file) => file.endsWith('.deb'))) {
      execFileSync('dpkg-deb', ['--extract', join(work, archive), unpacked]);
    }
    makeLinksRelative(unpacked, unpacked);
    fs.renameSync(unpacked, root);
  } finally {
    fs.rmSync(work, { recursive: true, force: true });
  }
  return root;
}

function isInstalled(name: string): boolean {
  const query = spawnSync('dpkg-query', ['--show', '--showformat=${db:Status-Status}', name], { encoding: 'utf8' });
  return query.stdout === 'installed';
}

/** Java reaches its configuration through links to /etc, which must lead to the unpacked copy. */
function makeLinksRelative(root: string, folder: string): void {
  for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) makeLinksRelative(root, path);
    if (!entry.isSymbolicLink()) continue;
    const target = fs.readlinkSync(path);
    if (!isAbsolute(target)) continue;
    fs.unlinkSync(path);
    fs.symlinkSync(relative(folder, join(root, target)), path);
  }
}
