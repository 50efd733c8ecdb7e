// With ZooKeeper a network away, round trips are the cost.
import type { Contestant } from '../contestants';
import type { Course } from '../harness/race';
import { BOTH_MODES, raceRow, racesOn, WITH_CURATOR } from './race-workload';
import type { Row, Workload } from './workload';

const onNetwork = racesOn('network');

// Long enough for the time in processors and on the disk to be a small part of a round trip.
const COUNTING_LATENCY = 20;
// The first call makes folders, and does not know yet that the token will be asked for.
const FREE: Course = { latency: COUNTING_LATENCY, leastCalls: 3, stretch: 0.5 };
// Each hold gives the next caller time to settle in the queue.
const BUSY: Course = { latency: COUNTING_LATENCY, processes: 4, section: 4 * COUNTING_LATENCY, stretch: 1.5 };

// The lead-in keeps the making of a name's folder, and the rush at the start, out of the tail.
const NEAR: Course = { latency: 2, leadIn: 0.1 };
const FAR: Course = { latency: 10, section: 5, leadIn: 0.3 };

function rowsOf(workload: string, variants: [string, Contestant[], Course][]): Row[] {
  return variants.flatMap(([variant, contestants, course]) =>
    contestants.map((contestant) => raceRow(workload, contestant, course, variant)),
  );
}

function farCaller(nearCallers: number): Course {
  const first = { latency: 20, callers: 1, meanPause: 100 };
  return { processes: 2, callers: nearCallers, section: 20, stretch: 4, first };
}

export const ROUND_TRIPS: Workload[] = [
  {
    name: 'trips',
    title: `Round trips from asking for a free lock to entering, over a ${COUNTING_LATENCY} ms link`,
    setups: ['network'],
    columns: ['tripsToEnter', 'requests'],
    rows: rowsOf('trips', [
      ['One name', ['service', 'decorator', 'fair', 'curator'], FREE],
      ['A new name', WITH_CURATOR, { ...FREE, newNameEachTime: true }],
      ['With the token', ['service', 'fair'], { ...FREE, readsToken: true }],
      ['Two names, with our token', WITH_CURATOR, { ...FREE, namesPerLock: 2, readsToken: true }],
      ['20 names', WITH_CURATOR, { ...FREE, namesPerLock: 20 }],
    ]),
    hasOneRound: true,
  },
  {
    name: 'hand-over',
    title: `Round trips from a release to the next holder, 4 processes over a ${COUNTING_LATENCY} ms link`,
    setups: ['network'],
    columns: ['tripsToHandOver', 'requests'],
    rows: rowsOf('hand-over', [
      ['Exclusive', BOTH_MODES, BUSY],
      ['Readers and writers', WITH_CURATOR, { ...BUSY, readsPerWrite: 1 }],
      ['Two permits', WITH_CURATOR, { ...BUSY, permits: 2 }],
    ]),
    hasOneRound: true,
  },
];

export const NETWORK_RACES: Workload[] = [
  onNetwork('10ms-8x1', '10 ms link: one name, 8 processes × 1 caller, 5 ms section', BOTH_MODES, {
    ...FAR,
    processes: 8,
    stretch: 2.5,
  }),
  onNetwork('2ms-3x1', '2 ms link: one name, 3 processes × 1 caller, 1 ms section', BOTH_MODES, {
    ...NEAR,
    processes: 3,
    section: 1,
  }),
  onNetwork(
    '2ms-3x16',
    '2 ms link: one name, 3 processes × 16 callers, 1 ms section',
    ['decorator', 'fair', 'curator'],
    {
      ...NEAR,
      processes: 3,
      callers: 16,
      section: 1,
    },
  ),
  onNetwork('2ms-new-64', '2 ms link: a new name each time, 64 callers', WITH_CURATOR, {
    ...NEAR,
    callers: 64,
    newNameEachTime: true,
  }),
];

/** The load sets the rate here, and the waits tell the contestants apart. */
export const NETWORK_WAITS: Workload[] = [
  onNetwork('10ms-paused', '10 ms link: 8 processes × 1 caller, 5 ms section, a mean pause of 250 ms', BOTH_MODES, {
    ...FAR,
    processes: 8,
    meanPause: 250,
    // A new name is raced for until someone starves, which takes a few dozen calls at this rate.
    leadIn: 3,
    stretch: 5,
  }),
  {
    ...onNetwork('10ms-open', '10 ms link: 24 calls a second arrive at 8 processes, 5 ms section', BOTH_MODES, {
      ...FAR,
      processes: 8,
      callsPerSecond: 3,
      stretch: 8,
    }),
    hasOneRound: true,
  },
  onNetwork('2ms-open', '2 ms link: 120 calls a second arrive at 3 processes, 1 ms section', BOTH_MODES, {
    ...NEAR,
    processes: 3,
    section: 1,
    callsPerSecond: 40,
    stretch: 1.5,
  }),
  {
    name: 'far-caller',
    title: 'A caller 20 ms further away than a process whose callers loop with 20 ms holds',
    setups: ['network'],
    columns: ['rate', 'p99', 'farWait', 'shares'],
    rows: rowsOf('far-caller', [
      ['4 near callers', WITH_CURATOR, farCaller(4)],
      ['64 near callers', WITH_CURATOR, farCaller(64)],
    ]),
    hasOneRound: true,
  },
];
