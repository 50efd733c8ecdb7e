import type { Event, Mode } from './history';
import { type Hold, holdsByName } from './holds';
import { checkTicks, type TickVerdict } from './tick-checker';

/** An event loop that stands still for this long counts as frozen. */
export const SHORTEST_FREEZE = 100;
const DELETION_LEAD_UP = 500;

export interface Violation {
  check:
    'overlap' | 'token' | 'counter' | 'deletion' | 'tick' | 'error' | 'progress' | 'leftover' | 'servers' | 'control';
  message: string;
  /** The stretch of history that shows it. */
  from: number;
  until: number;
  name?: string;
}

export interface Verdict extends TickVerdict {
  violations: Violation[];
  /** Overlaps that only a frozen holder made possible. */
  excusedOverlaps: number;
  acceptedWrites: number;
  refusedWrites: number;
  /** What the counters would have lost without fencing. */
  unfencedLosses: number;
}

/** Judges a history that is in order of time. */
export function check(history: readonly Event[]): Verdict {
  const holdsOfNames = holdsByName(history);
  const verdict: Verdict = {
    ...checkTicks(history, holdsOfNames),
    excusedOverlaps: 0,
    acceptedWrites: 0,
    refusedWrites: 0,
    unfencedLosses: 0,
  };
  for (const [name, holds] of holdsOfNames) {
    checkOverlaps(name, holds, verdict);
    checkTokens(name, holds, verdict);
  }
  checkCounters(history, verdict);
  checkDeletions(history, verdict);
  for (const event of history) {
    if (event.type !== 'error') continue;
    verdict.violations.push({
      check: 'error',
      message: `${event.by}: ${event.message}`,
      from: event.at,
      until: event.at,
    });
  }
  verdict.violations.sort((a, b) => a.until - b.until);
  return verdict;
}

function checkOverlaps(name: string, holds: Hold[], verdict: Verdict): void {
  let present: Hold[] = [];
  for (const hold of holds) {
    const at = hold.beganAt;
    present = present.filter(({ stoppedAt }) => stoppedAt > at);
    if (!mayJoin(hold.mode, present)) {
      const awake = present.filter((other) => !isExcused(other, at));
      // No lock can help a freeze that falls between its last check and the handler's first statement.
      const frozeOnEntry = at - hold.grantedAt >= SHORTEST_FREEZE && isExcused(hold, at);
      if (frozeOnEntry || mayJoin(hold.mode, awake)) verdict.excusedOverlaps++;
      else {
        const message = `${label(hold)} began while ${awake.map(label).join(' and ')} held "${name}", awake and not told`;
        verdict.violations.push({ check: 'overlap', name, message, from: awake[0]!.beganAt, until: at });
      }
    }
    present.push(hold);
  }
}

function mayJoin(mode: Mode, present: Hold[]): boolean {
  if (mode === 'exclusive') return present.length === 0;
  return present.every((other) => other.mode === mode) && (mode === 'shared' || present.length < mode);
}

/** Its application was frozen at that time, and it stopped as soon as the application ran again. */
function isExcused({ freezes, stoppedAt }: Hold, at: number): boolean {
  return freezes.some(({ from, until }) => from <= at && at <= until && stoppedAt <= until);
}

/** Each exclusive grant has a larger token than all that had begun when it was granted, and none shares its token. */
function checkTokens(name: string, holds: Hold[], verdict: Verdict): void {
  const byBeginning = holds.filter(({ mode, token }) => mode === 'exclusive' && token !== undefined);
  const byToken = new Map<bigint, Hold>();
  let highest: Hold | undefined;
  let begun = 0;
  for (const hold of byBeginning.toSorted((a, b) => a.grantedAt - b.grantedAt)) {
    for (; byBeginning[begun]!.beganAt < hold.grantedAt; begun++) {
      if (!highest || byBeginning[begun]!.token! > highest.token!) highest = byBeginning[begun];
    }
    const rival = highest && highest.token! >= hold.token! ? highest : byToken.get(hold.token!);
    byToken.set(hold.token!, hold);
    if (!rival) continue;
    const message = `${label(hold)} got token ${hold.token} for "${name}" after ${label(rival)} got ${rival.token}`;
    verdict.violations.push({ check: 'token', name, message, from: rival.beganAt, until: hold.beganAt });
  }
}

/** Every writer adds one to what it read, so the accepted writes of a name must count 1, 2, 3 and so on. */
function checkCounters(history: readonly Event[], verdict: Verdict): void {
  const counters = new Map<string, { fenced: number; unfenced: number; at: number }>();
  for (const event of history) {
    if (event.type !== 'write') continue;
    const { name, at, writer, accepted, fenced, unfenced } = event;
    const last = counters.get(name) ?? { fenced: 0, unfenced: 0, at };
    verdict.unfencedLosses += last.unfenced + 1 - unfenced;
    verdict[accepted ? 'acceptedWrites' : 'refusedWrites']++;
    if (accepted && fenced !== last.fenced + 1) {
      const message = `the fenced counter "${name}" lost an update: ${writer} wrote ${fenced} over ${last.fenced}`;
      verdict.violations.push({ check: 'counter', name, message, from: last.at, until: at });
    }
    counters.set(name, accepted ? { fenced, unfenced, at } : { ...last, unfenced });
  }
}

/** Nobody here deletes a node by hand. If one goes while its session lives, another replica has deleted it. */
function checkDeletions(history: readonly Event[], verdict: Verdict): void {
  const suspicions = new Map<string, Violation[]>();
  const confirm = (replica: string) => verdict.violations.push(...(suspicions.get(replica)?.splice(0) ?? []));
  for (const event of history) {
    const { at, by } = event;
    if (event.type === 'lost' && event.reason.includes('deleted')) {
      const message = `the node of ${by} for "${event.name}" was deleted while its session lived`;
      if (!suspicions.has(by)) suspicions.set(by, []);
      suspicions
        .get(by)!
        .push({ check: 'deletion', name: event.name, message, from: at - DELETION_LEAD_UP, until: at });
    } else if (event.type === 'killed') suspicions.delete(event.target);
    else if (event.type === 'connection' && event.state === 'expired') suspicions.delete(by);
    else if (event.type === 'connection' && event.state === 'connected') confirm(by);
  }
  for (const replica of suspicions.keys()) confirm(replica);
}

function label({ by, id, mode }: Hold): string {
  return `${by} #${id} (${typeof mode === 'number' ? `1 of ${mode} permits` : mode})`;
}
