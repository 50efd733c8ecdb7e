import type { Contestant } from '../contestants';
import type { Row } from '../workloads/workload';
import type { Arena } from './arena';
import { type Course, ExclusionError, race } from './race';

// Seconds. Processes that warm up together share the cores, so each further one adds some.
const JVM_WARM_UP = { first: 6, further: 2 };
const NODE_WARM_UP = { first: 3, further: 1 };

const NEW_NAMES: Course = { ownNames: true, newNameEachTime: true, callers: 8 };
// No contention, contention within each process, and contention between them.
const WARM_UP_COURSES: Course[] = [NEW_NAMES, { ownNames: true, callers: 2 }, {}];

/** Returns what the exclusion check says of processes that take no lock, and throws if it lets them pass. */
export async function proveExclusionCheck(arena: Arena): Promise<string> {
  try {
    await race(arena, 'unlocked', { processes: 2, section: 1 }, 0.2);
  } catch (error) {
    if (error instanceof ExclusionError) return error.message;
    throw error;
  }
  throw new Error('The exclusion check passed a run without a lock');
}

/** Gets the hot code of the servers, and of every worker that these rows use, compiled. */
export async function warmUp(arena: Arena, rows: Row[], scale: number): Promise<void> {
  console.error('Warming up ZooKeeper');
  await race(arena, 'floor', { ...NEW_NAMES, processes: arena.zookeeper.servers.length }, scale * JVM_WARM_UP.first);

  const widths = new Map<Contestant, number>();
  for (const { contestant, pooledProcesses } of rows) {
    if (pooledProcesses) widths.set(contestant, Math.max(pooledProcesses, widths.get(contestant) ?? 0));
  }
  for (const [contestant, processes] of widths) {
    console.error(`Warming up ${contestant}`);
    const { first, further } = contestant === 'curator' ? JVM_WARM_UP : NODE_WARM_UP;
    const seconds = (scale * (first + further * (processes - 1))) / WARM_UP_COURSES.length;
    for (const course of WARM_UP_COURSES) await race(arena, contestant, { ...course, processes }, seconds);
  }
}
