import type { Verdict, Violation } from './checker';
import type { Event } from './history';

/** How far before a violation its cause is looked for, in milliseconds. */
const LEAD_UP = 5000;
const LINES_OF_A_KIND = 16;

export function summarize(history: readonly Event[], verdict: Verdict): string {
  const count = (matches: (event: Event) => boolean) => history.reduce((sum, event) => sum + +matches(event), 0);
  const figures = {
    faults: count(({ type }) => type === 'healed'),
    grants: count(({ type }) => type === 'begin'),
    'grants with a token': count(({ type }) => type === 'token'),
    'holders told of a loss': count(({ type }) => type === 'told'),
    'sessions ended': count((event) => event.type === 'connection' && event.state === 'expired'),
    'overlaps with a frozen holder': verdict.excusedOverlaps,
    'fenced writes accepted': verdict.acceptedWrites,
    'fenced writes refused': verdict.refusedWrites,
    'updates lost without fencing': verdict.unfencedLosses,
    violations: verdict.violations.length,
  };
  return Object.entries(figures)
    .map(([title, figure]) => `${title}: ${figure}`)
    .join('\n');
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
    } else if (event.type === 'lost') {
      if (event.name === name) ofLock.push(event);
    } else if ('target' in event) faults.push(event);
    else if (event.type !== 'unavailable') circumstances.push(event);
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
