// With no latency to wait for, these show what the processor and the disk cost.
import type { Contestant } from '../contestants';
import { BOTH_MODES, raceRow, racesOn, WITH_CURATOR } from './race-workload';
import type { Workload } from './workload';

const onLoopback = racesOn('loopback');
const alsoOnEnsemble = racesOn('loopback', 'ensemble');

const ALONE: Contestant[] = [...WITH_CURATOR, 'floor', 'redis-semaphore'];
const CROWD = { processes: 3, callers: 16 };
const GROUP = { processes: 3, callers: 4, section: 1 };

export const LOOPBACK: Workload[] = [
  onLoopback('new-1', 'A new name each time, 1 caller', ALONE, { newNameEachTime: true }),
  alsoOnEnsemble('new-64', 'A new name each time, 64 callers', ALONE, { newNameEachTime: true, callers: 64 }),
  onLoopback(
    'one-1',
    'One name, 1 caller',
    ['service', 'decorator', 'curator', 'floor', 'redis-semaphore', 'murlock'],
    {},
  ),
  onLoopback('3x16', 'One name, 3 processes × 16 callers, empty section', [...BOTH_MODES, 'redis-semaphore'], CROWD),
  onLoopback(
    '3x16-1ms',
    'One name, 3 processes × 16 callers, 1 ms section',
    [...WITH_CURATOR, 'textbook', 'redis-semaphore', 'murlock'],
    { ...CROWD, section: 1 },
  ),
  alsoOnEnsemble('3x1', 'One name, 3 processes × 1 caller', BOTH_MODES, { processes: 3 }),
  onLoopback('8x1', 'One name, 8 processes × 1 caller', BOTH_MODES, { processes: 8 }),
  onLoopback('readers', 'Nine reads to a write, 3 processes × 4 callers, 1 ms section', WITH_CURATOR, {
    ...GROUP,
    readsPerWrite: 9,
  }),
  onLoopback('permits', 'Four permits, 3 processes × 4 callers, 1 ms section', WITH_CURATOR, { ...GROUP, permits: 4 }),
  onLoopback('3-names', 'Three names at once, 3 processes × 4 callers, 1 ms section', WITH_CURATOR, {
    ...GROUP,
    namesPerLock: 3,
  }),
  onLoopback('token-3x16', 'Reading the fencing token, 3 processes × 16 callers', ['service'], {
    ...CROWD,
    readsToken: true,
  }),
  {
    // Nearly every lock is handed over in memory here, so the network does not drown the difference.
    ...onLoopback('overhead', 'The cost of a call: one name, 1 process × 16 callers', ['service', 'decorator'], {
      callers: 16,
    }),
    columns: ['rate', 'p99', 'cost'],
  },
  {
    name: 'fair-queue',
    title: 'A `fair` hand-over by the length of the queue, 4 processes',
    setups: ['loopback'],
    columns: ['rate', 'p99', 'cost', 'requests'],
    rows: [200, 2000].map((waiters) =>
      raceRow(
        'fair-queue',
        'fair',
        { processes: 4, callers: waiters / 4, leadIn: waiters / 2000 },
        `${waiters.toLocaleString('en')} waiters`,
      ),
    ),
  },
  {
    ...onLoopback(
      'backlog',
      '200 calls a second for 22 s from 3 processes, of which one of the first holds for 10 s',
      ['fair', 'curator'],
      { processes: 3, callsPerSecond: 200 / 3, first: { firstSection: 10_000 }, leadIn: 10, stretch: 12 },
    ),
    columns: ['rate', 'p99', 'mostWaiting', 'waitingAtEnd', 'recovery', 'gaveUp'],
    isRehearsed: false,
    hasOneRound: true,
  },
];
