/** A kind of call that each replica makes in a loop. */
export interface Routine {
  /** A `*` stands for a text that is new for each call. */
  names: string[];
  options?: { fair?: true; shared?: true; permits?: number; waitTimeout?: number };
  /** Loops in each replica. With more than one, a plain lock is handed over locally. */
  callers?: number;
  /** Upper bounds, in milliseconds, of the time in the section and of the pause before a streak. */
  hold: number;
  rest: number;
  /** Calls that follow each other without a pause. */
  streak?: number;
  /** Pauses begin at multiples of this on the host's clock, so all replicas come together and then leave the name idle. */
  beat?: number;
  /** Reads its counters before the hold and writes them after. */
  counts?: boolean;
  /** Asks for no token and returns at once, so that a turn has many hand-overs. */
  isQuick?: boolean;
  leads?: boolean;
}

/** As long as a name may be, in characters that take nine bytes each in a path. */
export const LONGEST_NAME = '鎖'.repeat(512);

/** An idle folder is removed after about 2 s. Plain callers come back around then, and so race its removal. */
const IDLE_GAPS = [1900, 2100, 2300, 2600, 3200];
const FOLDER_MAKERS = [{ fair: true }, { shared: true }, { permits: 2 }] as const;
const FOLDER_RACES = IDLE_GAPS.flatMap((gap, index): [string, Routine][] => {
  const names = [`idle for ${gap}`];
  return [
    [`folder every ${2 * gap}`, { names, options: FOLDER_MAKERS[index % 3], hold: 5, rest: 50, beat: 2 * gap }],
    [`plain every ${gap}`, { names, hold: 60, rest: 300, beat: gap, counts: true }],
  ];
});

export const ROUTINES: Record<string, Routine> = {
  // Never free, so a replica with a slow link gets in only if the others make way.
  hot: { names: ['hot'], callers: 3, hold: 60, rest: 0 },
  // Busy for long enough to move to a queue, then idle for long enough to move back.
  'hot in spells': { names: ['spells'], callers: 2, hold: 40, rest: 50, streak: 8, beat: 5000, counts: true },
  'hand-over': { names: ['hand-over'], callers: 4, hold: 0, rest: 20, streak: 3, beat: 1500 },
  'quick hand-over': { names: ['quick'], callers: 8, hold: 0, rest: 0, streak: 8, beat: 6000, isQuick: true },
  plain: { names: ['plain'], callers: 2, hold: 4, rest: 700, counts: true },
  impatient: { names: ['plain'], options: { waitTimeout: 5 }, hold: 4, rest: 700, counts: true },
  long: { names: ['long'], hold: 400, rest: 1000, counts: true },
  'long name': { names: [LONGEST_NAME], hold: 20, rest: 2000 },
  fair: { names: ['fair'], options: { fair: true }, callers: 2, hold: 20, rest: 1000, counts: true },
  'impatient fair': { names: ['fair'], options: { fair: true, waitTimeout: 20 }, hold: 5, rest: 1500 },
  reader: { names: ['table'], options: { shared: true }, callers: 2, hold: 150, rest: 1200 },
  writer: { names: ['table'], hold: 10, rest: 1000, counts: true },
  permit: { names: ['pool'], options: { permits: 3 }, callers: 2, hold: 500, rest: 800 },
  'a and b': { names: ['a', 'b'], hold: 10, rest: 1500, counts: true },
  'fair b and a': { names: ['b', 'a'], options: { fair: true }, hold: 10, rest: 2500, counts: true },
  'b alone': { names: ['b'], hold: 4, rest: 1500, counts: true },
  // Arrays of plain nodes, each of which may find its first, middle or last name taken.
  'x, y and z': { names: ['x', 'y', 'z'], hold: 30, rest: 3500, counts: true },
  'y and z': { names: ['z', 'y'], hold: 30, rest: 4500, counts: true },
  'y among new names': { names: ['w-*', 'y', 'z-*'], hold: 30, rest: 4500 },
  'x alone': { names: ['x'], callers: 2, hold: 10, rest: 2500, counts: true },
  'mixed plain': { names: ['mixed'], hold: 30, rest: 1200, counts: true },
  'mixed fair': { names: ['mixed'], options: { fair: true }, hold: 30, rest: 2500, counts: true },
  'mixed reader': { names: ['mixed'], options: { shared: true }, hold: 30, rest: 2500 },
  'mixed permit': { names: ['mixed'], options: { permits: 2 }, hold: 30, rest: 2500 },
  ...Object.fromEntries(FOLDER_RACES),
  // Nobody comes back to these names, so whatever is left under one stays.
  'one-off': { names: ['plain-*'], hold: 4, rest: 1500 },
  'one-off fair': { names: ['fair-*'], options: { fair: true }, hold: 4, rest: 1500 },
  leader: { names: ['leader'], hold: 800, rest: 0, counts: true, leads: true },
};
