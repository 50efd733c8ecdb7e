import type { Verdict, Violation } from './checker';
import { ENSEMBLE, type Event } from './history';

/** How far before a violation its cause is looked for, in milliseconds. */
const LEAD_UP = 5000;
const LINES_OF_A_KIND = 16;

export function summarize(history: readonly Event[], verdict: Verdict): string {
  const count = (matches: (event: Event) => boolean) => history.reduce((sum, event) => sum + +matches(event), 0);
  const figures = {
    faults: count(({ type }) => type === 'healed'),
    'overlapping faults': countOverlappingFaults(history),
    grants: count(({ type }) => type === 'begin'),
    'grants with a token': count(({ type }) => type === 'token'),
    'holders told of a loss': count(({ type }) => type === 'told'),
    'sessions ended': count((event) => event.type === 'connection' && event.state === 'expired'),
    'overlaps with a frozen holder': verdict.excusedOverlaps,
    'fenced writes accepted': verdict.acceptedWrites,
    'fenced writes refused': verdict.refusedWrites,
    'updates lost without fencing': verdict.unfencedLosses,
    'ticks run': verdict.ticks.run,
    'ticks cut off or missed, and reported': verdict.ticks.reported,
    'reports that may have died with a replica': verdict.ticks.excused,
    'ticks that had to succeed, and did': verdict.ticks.succeeded,
    'of those, repeated or caught up': verdict.ticks.madeUp,
    'ticks that used up their attempts': verdict.ticks.exhausted,
    'ticks that an outage outlasted': verdict.ticks.superseded,
    'times that a server differed from its leader': count(({ type }) => type === 'diverged'),
    violations: verdict.violations.length,
  };
  return Object.entries(figures)
    .map(([title, figure]) => `${title}: ${figure}`)
    .join('\n');
}

/** Those that were in force together with another on the same replica, or with one on the ensemble. */
export function countOverlappingFaults(history: readonly Event[]): number {
  const inForce = new Map<string, { target: string; overlaps: boolean }>();
  let count = 0;
  for (const event of history) {
    if (event.type !== 'fault' && event.type !== 'healed') continue;
    const { fault, target } = event;
    const key = `${fault} ${target}`;
    if (event.type === 'fault') {
      const met = [...inForce.values()].filter(
        (other) => other.target === target || [other.target, target].includes(ENSEMBLE),
      );
      for (const other of met) other.overlaps = true;
      inForce.set(key, { target, overlaps: met.length > 0 });
    } else {
      if (inForce.get(key)?.overlaps) count++;
      inForce.delete(key);
    }
  }
  return count;
}

/** The violation, then the faults that led up to it and the events of its lock at both ends of its stretch. */
export function explain(history: readonly Event[], violation: Violation): string {
  const { check, message, name, from, until } = violation;
  const holds = new Set<string>();
  const faults: Event[] = [];
  const circumstances: Event[] = [];
  const ofLock: Event[] = [];
  for (const event of history) {
    if (event.at > until) break;
    if (event.at < from - LEAD_UP) continue;
    if (event.type === 'begin' && name && event.names.includes(name)) holds.add(`${event.by} ${event.hold}`);
    if ('hold' in event || event.type === 'write') {
      const isRelevant = 'hold' in event ? holds.has(`${event.by} ${event.hold}`) : event.name === name;
      if (isRelevant && event.at >= from) ofLock.push(event);
    } else if (event.type === 'lost' || 'job' in event) {
      if ((event.type === 'lost' ? event.name : event.job) === name) ofLock.push(event);
    } else if ('target' in event) faults.push(event);
    else if (event.type !== 'jobs') circumstances.push(event);
  }
  const shown = new Set([
    ...faults.slice(-LINES_OF_A_KIND),
    ...circumstances.slice(-LINES_OF_A_KIND),
    ...ofLock.slice(0, LINES_OF_A_KIND / 2),
    ...ofLock.slice(-LINES_OF_A_KIND / 2),
  ]);
  const lines = [...shown].sort((a, b) => a.at - b.at).map((event) => formatEvent(event, until));
  return [`Violation (${check}): ${message}`, ...lines].join('\n');
}

function formatEvent({ at, by, type, ...details }: Event, origin: number): string {
  const relative = (time: number) => `${(time - origin).toFixed(3)} ms`;
  const parts = Object.entries(details).map(([key, value]) =>
    key === 'since' || key === 'grantedAt' ? `${key}=${relative(Number(value))}` : `${key}=${JSON.stringify(value)}`,
  );
  return `${relative(at).padStart(14)}  ${by.padEnd(5)} ${type.padEnd(10)} ${parts.join(' ')}`;
}
