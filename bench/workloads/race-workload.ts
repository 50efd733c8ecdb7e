import type { Contestant } from '../contestants';
import type { Metric } from '../figures';
import { type Course, race } from '../harness/race';
import type { SetupName } from '../setups';
import { type Row, scaled, type Workload } from './workload';

export const WITH_CURATOR: Contestant[] = ['service', 'curator'];
export const BOTH_MODES: Contestant[] = ['service', 'fair', 'curator'];

export function raceRow(workload: string, contestant: Contestant, course: Course, variant?: string): Row {
  const { processes = 1, callers = 1, namesPerLock = 1, leastCalls = 1, leadIn = 0, first } = course;
  const atSize = (size: number): Course => ({
    ...course,
    processes: scaled(processes, size),
    callers: scaled(callers, size),
    namesPerLock: scaled(namesPerLock, size),
    leastCalls: scaled(leastCalls, size),
    leadIn: leadIn * size,
    first: { ...first, firstSection: (first?.firstSection ?? 0) * size },
  });
  const label = [workload, variant?.replace(/\W+/g, '-'), contestant].filter(Boolean).join('-');
  return {
    contestant,
    variant,
    pooledProcesses: processes,
    measure: (arena, { seconds, size }) => race(arena, contestant, atSize(size), seconds, `${label}-${arena.setup}`),
  };
}

/** Returns what makes workloads for these setups, in which each contestant runs the same course. */
export function racesOn(
  ...setups: SetupName[]
): (name: string, title: string, contestants: Contestant[], course: Course) => Workload {
  return (name, title, contestants, course) => {
    const contention: Metric[] = course.processes ? ['shares', 'held'] : [];
    return {
      name,
      title,
      setups,
      columns: ['rate', 'p50', 'p99', 'longestWait', ...contention, 'requests'],
      rows: contestants.map((contestant) => raceRow(name, contestant, course)),
      isRehearsed: true,
    };
  };
}
