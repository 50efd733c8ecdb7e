import { type Figures, percentile, sum } from '../figures';
import { type Call, Outcome } from '../job';

export interface Window {
  from: number;
  to: number;
}

export function holdsAmong(calls: Call[]): Call[] {
  return calls.filter(({ outcome }) => outcome !== Outcome.GaveUp);
}

/** Rates count the window only. Waits include those that outlast it, which are the longest if a caller starves. */
export function summarize(callsByProcess: Call[][], window: Window, permits: number, latency?: number): Figures {
  const calls = callsByProcess.flat();
  const holds = holdsAmong(calls);
  const isInWindow = ({ enteredAt }: Call): boolean => enteredAt >= window.from && enteredAt < window.to;
  const counts = callsByProcess.map((own) => holdsAmong(own).filter(isInWindow).length);
  const total = sum(counts);
  const duration = window.to - window.from;
  const waits = sortedWaits(calls, window);
  return {
    rate: (1000 * total) / duration,
    cost: (1000 * duration) / total,
    p50: percentile(waits, 50),
    p99: percentile(waits, 99),
    longestWait: percentile(waits, 100),
    farWait: percentile(sortedWaits(callsByProcess[0]!, window), 100),
    shares: counts.map((count) => (100 * count) / (total || 1)).sort((a, b) => a - b),
    held: (100 * timeHeld(holds, window)) / duration,
    gaveUp: calls.length - holds.length,
    ...backlog(calls, window),
    ...(latency && {
      tripsToEnter: percentile(waits, 50) / latency,
      tripsToHandOver: percentile(sortedHandOvers(holds, permits), 50) / latency,
    }),
  };
}

function sortedWaits(calls: Call[], { from }: Window): Float64Array {
  const counted = calls.filter(({ enteredAt }) => enteredAt >= from);
  return Float64Array.from(counted, ({ askedAt, enteredAt }) => enteredAt - askedAt).sort();
}

/** The times from a release to the entry of a caller that was waiting for it. */
function sortedHandOvers(holds: Call[], permits: number): Float64Array {
  const releases = Float64Array.from(holds, ({ leftAt }) => leftAt).sort();
  const successors = holds.toSorted((a, b) => a.enteredAt - b.enteredAt).slice(permits);
  const handOvers = successors.flatMap(({ askedAt, enteredAt }, index) => {
    const releasedAt = releases[index]!;
    // A reader that joins other readers enters before their release.
    return askedAt < releasedAt && releasedAt < enteredAt ? enteredAt - releasedAt : [];
  });
  return new Float64Array(handOvers).sort();
}

/** How many callers waited, and the seconds from the window's start until, for the first time, none did. */
function backlog(calls: Call[], { from, to }: Window): Figures {
  const asks = Float64Array.from(calls, ({ askedAt }) => askedAt).sort();
  const entries = Float64Array.from(calls, ({ enteredAt }) => enteredAt).sort();
  let asked = 0;
  let mostWaiting = 0;
  let drainedAt = Infinity;
  for (const [entered, time] of entries.entries()) {
    while (asked < asks.length && asks[asked]! <= time) asked++;
    mostWaiting = Math.max(mostWaiting, asked - entered);
    if (asked - entered === 1 && time >= from && time < to) drainedAt = Math.min(drainedAt, time);
  }
  const waitingAtEnd = calls.filter(({ askedAt, enteredAt }) => askedAt < to && enteredAt >= to).length;
  return { mostWaiting, waitingAtEnd, recovery: (drainedAt - from) / 1000 };
}

/** The time during which there was at least one holder. */
function timeHeld(holds: Call[], { from, to }: Window): number {
  let held = 0;
  let countedUntil = from;
  for (const { enteredAt, leftAt } of holds.toSorted((a, b) => a.enteredAt - b.enteredAt)) {
    const end = Math.min(leftAt, to);
    if (end <= countedUntil) continue;
    held += Math.max(0, end - Math.max(enteredAt, countedUntil));
    countedUntil = end;
  }
  return held;
}
