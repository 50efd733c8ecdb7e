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
export function summarize(callsByProcess: Call[][], window: Window): Figures {
  const calls = callsByProcess.flat();
  const isInWindow = ({ enteredAt }: Call): boolean => enteredAt >= window.from && enteredAt < window.to;
  const counts = callsByProcess.map((own) => holdsAmong(own).filter(isInWindow).length);
  const total = sum(counts);
  const duration = window.to - window.from;
  const waits = new Float64Array(calls.map(({ askedAt, enteredAt }) => enteredAt - askedAt)).sort();
  return {
    rate: (1000 * total) / duration,
    cost: (1000 * duration) / total,
    p50: percentile(waits, 50),
    p99: percentile(waits, 99),
    longestWait: percentile(waits, 100),
    shares: counts.map((count) => (100 * count) / (total || 1)).sort((a, b) => a - b),
    held: (100 * timeHeld(holdsAmong(calls), window)) / duration,
  };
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
