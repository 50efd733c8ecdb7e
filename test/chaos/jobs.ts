/** What each replica does in a loop. */
export interface Job {
  /** A `*` stands for a text that is new for each call. */
  names: string[];
  options?: { fair?: true; shared?: true; permits?: number; waitTimeout?: number };
  /** Loops in each replica. With more than one, a plain lock is handed over locally. */
  callers: number;
  /** Upper bounds, in milliseconds, of the time in the section and of the pause after it. */
  hold: number;
  rest: number;
  /** Reads its counters before the hold and writes them after. */
  counts?: boolean;
  /** Asks for no token and mostly returns at once, so that one turn has hundreds of hand-overs. */
  isQuick?: boolean;
  leads?: boolean;
}

export const JOBS: Record<string, Job> = {
  'hand-over': { names: ['hot'], callers: 8, hold: 0, rest: 0 },
  'quick hand-over': { names: ['quick'], callers: 8, hold: 0, rest: 0, isQuick: true },
  plain: { names: ['plain'], callers: 2, hold: 4, rest: 10, counts: true },
  impatient: { names: ['plain'], options: { waitTimeout: 5 }, callers: 1, hold: 4, rest: 40, counts: true },
  long: { names: ['long'], callers: 1, hold: 400, rest: 200, counts: true },
  fair: { names: ['fair'], options: { fair: true }, callers: 2, hold: 20, rest: 200, counts: true },
  'impatient fair': { names: ['fair'], options: { fair: true, waitTimeout: 20 }, callers: 1, hold: 5, rest: 300 },
  reader: { names: ['table'], options: { shared: true }, callers: 2, hold: 60, rest: 200 },
  writer: { names: ['table'], callers: 1, hold: 10, rest: 150, counts: true },
  permit: { names: ['pool'], options: { permits: 3 }, callers: 2, hold: 150, rest: 80 },
  'a and b': { names: ['a', 'b'], callers: 1, hold: 10, rest: 300, counts: true },
  'fair b and a': { names: ['b', 'a'], options: { fair: true }, callers: 1, hold: 10, rest: 600, counts: true },
  'b alone': { names: ['b'], callers: 1, hold: 4, rest: 300, counts: true },
  // Rare enough for the queue's folder to come and go, so that the name is a plain node at times.
  'mixed plain': { names: ['mixed'], callers: 1, hold: 30, rest: 200, counts: true },
  'mixed fair': { names: ['mixed'], options: { fair: true }, callers: 1, hold: 30, rest: 1000, counts: true },
  'mixed reader': { names: ['mixed'], options: { shared: true }, callers: 1, hold: 30, rest: 1000 },
  'mixed permit': { names: ['mixed'], options: { permits: 2 }, callers: 1, hold: 30, rest: 1000 },
  // Nobody comes back to these names, so whatever is left under one stays.
  'one-off': { names: ['plain-*'], callers: 1, hold: 4, rest: 300 },
  'one-off fair': { names: ['fair-*'], options: { fair: true }, callers: 1, hold: 4, rest: 300 },
  leader: { names: ['leader'], callers: 1, hold: 800, rest: 0, counts: true, leads: true },
};
