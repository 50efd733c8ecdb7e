import { execFileSync } from 'node:child_process';
import { existsSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from './zookeeper/cache';

/** The release that stored format version 1. Its replicas must go on excluding ours. */
const RELEASED_COMMIT = 'e237322';

/**
 * Builds the released commit from this checkout's history, once. A program that lies in the returned folder gets that
 * build when it imports `nestjs-zookeeper-lock`, and this checkout's packages otherwise.
 */
export function buildRelease(): string {
  const folder = join(cacheFolder('releases'), RELEASED_COMMIT);
  if (existsSync(folder)) return folder;
  // Under another name until it is whole, so that an interrupted build is not taken for a finished one.
  const unfinished = `${folder}-unfinished`;
  rmSync(unfinished, { recursive: true, force: true });
  const sources = execFileSync('git', ['archive', RELEASED_COMMIT, 'lib', 'package.json', 'tsconfig.json']);
  execFileSync('tar', ['-x', '-C', cacheFolder(`releases/${RELEASED_COMMIT}-unfinished`)], { input: sources });
  execFileSync('npx', ['tsc', '--noCheck', '-p', join(unfinished, 'lib')]);
  renameSync(unfinished, folder);
  return folder;
}
