import { quoteInFull } from '../../errors';
import type { Hold, Site } from '../hold';

export const MAX_LISTED = 5;
const MAX_SOURCE_LENGTH = 100;

/** Keeps a text that we did not write from posing as a log line, or filling the log. */
export function quote(text: string, maxLength = 512): string {
  return quoteInFull(text.length > maxLength ? `${text.slice(0, maxLength)}…` : text);
}

/** The first few, and how many more there are. */
export function listSome(texts: readonly string[], total = texts.length): string {
  const listed = texts.slice(0, MAX_LISTED);
  return listed.join(', ') + (total > listed.length ? ` and ${total - listed.length} more` : '');
}

export function listNames(names: readonly string[]): string {
  return listSome(
    names.slice(0, MAX_LISTED).map((name) => quote(name)),
    names.length,
  );
}

export function seconds(duration: number): string {
  return `${(Math.max(duration, 0) / 1000).toFixed(1)} s`;
}

/** Most callbacks have no name, but their first words can be searched for. */
export function describeSite(site: Site): string {
  if (typeof site !== 'function') return site ?? 'acquire()';
  return `withLock(${quote(site.name || String(site).replace(/\s+/g, ' '), MAX_SOURCE_LENGTH)})`;
}

export function describeHolder({ lock, call, site }: Hold): string {
  if (lock.isLeading) return 'lead()';
  return lock.tick ? `${call.method ?? 'a job'} (the tick of ${lock.tick.toISOString()})` : describeSite(site);
}
