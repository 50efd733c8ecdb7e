import { mkdirSync } from 'node:fs';
import { resolve } from 'node:path';

/** A folder under the repository's `.cache`, created when missing. npm runs every script from the repository's root. */
export function cacheFolder(name: string): string {
  const folder = resolve('.cache', name);
  mkdirSync(folder, { recursive: true });
  return folder;
}
