// The workloads in which callers take locks as fast as they can.
import type { Contestant } from '../contestants';
import type { Metric } from '../figures';
import { type Course, race } from '../harness/race';
import type { Row, Workload } from './workload';

const ALONE: Contestant[] = ['service', 'decorator', 'curator', 'floor', 'redis-semaphore', 'murlock'];
const CONTENDING: Contestant[] = ['service', 'decorator', 'fair', 'curator', 'textbook', 'redis-semaphore', 'murlock'];
const WITH_CURATOR: Contestant[] = ['service', 'curator'];

function raceRow(label: string, contestant: Contestant, course: Course): Row {
  return {
    contestant,
    pooledProcesses: course.processes ?? 1,
    measure: (arena, seconds) =>
      race(arena, contestant, course, seconds, `${label}-${contestant}-on-${arena.zookeeper.servers.length}`),
  };
}

function raceOf(name: string, title: string, contestants: Contestant[], course: Course): Workload {
  const contention: Metric[] = course.processes ? ['shares', 'held'] : [];
  return {
    name,
    title,
    columns: ['rate', 'p50', 'p99', 'longestWait', ...contention, 'requests'],
    rows: contestants.map((contestant) => raceRow(name, contestant, course)),
    isRehearsed: true,
  };
}

const CROWD = { processes: 3, callers: 16 };
const GROUP = { processes: 3, callers: 4, section: 1 };

export const MAIN_RACES: Workload[] = [
  raceOf('new-1', 'A new name each time, 1 caller', ALONE, { newNameEachTime: true }),
  raceOf('new-64', 'A new name each time, 64 callers', ALONE, { newNameEachTime: true, callers: 64 }),
  raceOf('one-1', 'One name, 1 caller', ALONE.toSpliced(2, 0, 'fair'), {}),
  raceOf('3x16', 'One name, 3 processes × 16 callers, empty section', CONTENDING, CROWD),
  raceOf('3x16-1ms', 'One name, 3 processes × 16 callers, 1 ms section', CONTENDING, { ...CROWD, section: 1 }),
  raceOf('3x1', 'One name, 3 processes × 1 caller', CONTENDING, { processes: 3 }),
  raceOf('8x1', 'One name, 8 processes × 1 caller', ['service', 'fair', 'curator', 'redis-semaphore'], {
    processes: 8,
  }),
];

export const FEATURE_RACES: Workload[] = [
  raceOf('readers', 'Nine reads to a write, 3 processes × 4 callers, 1 ms section', WITH_CURATOR, {
    ...GROUP,
    readsPerWrite: 9,
  }),
  raceOf('permits', 'Four permits, 3 processes × 4 callers, 1 ms section', [...WITH_CURATOR, 'redis-semaphore'], {
    ...GROUP,
    permits: 4,
  }),
  raceOf('3-names', 'Three names at once, 3 processes × 4 callers, 1 ms section', WITH_CURATOR, {
    ...GROUP,
    namesPerLock: 3,
  }),
  raceOf('token-1', 'Reading the fencing token, 1 caller', ['service', 'fair'], { readsToken: true }),
  raceOf('token-3x16', 'Reading the fencing token, 3 processes × 16 callers', ['service'], {
    ...CROWD,
    readsToken: true,
  }),
  {
    ...raceOf('long-name', 'A name of 512 characters, nearly all non-ASCII, 1 caller', WITH_CURATOR, {
      nameLength: 512,
    }),
    runsOnce: true,
  },
  {
    ...raceOf('100-names', '100 names at once, 1 caller', WITH_CURATOR, { namesPerLock: 100, stretch: 3 }),
    runsOnce: true,
  },
  {
    // Nearly every lock is handed over in memory here, so the network does not drown the difference.
    ...raceOf('overhead', 'The cost of a call: one name, 1 process × 16 callers', ['service', 'decorator'], {
      callers: 16,
    }),
    columns: ['rate', 'cost'],
    runsOnce: true,
  },
  {
    name: 'fair-queue',
    title: 'A fair hand-over by the length of the queue, 4 processes',
    columns: ['rate', 'cost', 'requests'],
    rows: [200, 2000].map((waiters) => ({
      ...raceRow(`fair-queue-${waiters}`, 'fair', { processes: 4, callers: waiters / 4, leadIn: waiters / 2000 }),
      variant: `${waiters.toLocaleString('en')} waiters`,
    })),
    isRehearsed: true,
    runsOnce: true,
  },
];
