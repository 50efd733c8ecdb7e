import { familyOf } from '../contestants';
import type { Options } from '../options';
import { type Row, scaled } from '../workloads/workload';
import type { Arena } from './arena';
import { type Course, ExclusionError, race } from './race';

// Seconds. Processes that warm up together share the cores, so each further one adds some.
const JVM_WARM_UP = { first: 6, further: 2 };
const NODE_WARM_UP = { first: 4, further: 1.5 };

const NEW_NAMES: Course = { ownNames: true, newNameEachTime: true, callers: 8 };
// No contention, contention within each process, and contention between them.
const WARM_UP_COURSES: Course[] = [NEW_NAMES, { ownNames: true, callers: 2 }, {}];

/** Returns what the exclusion check says of processes that take no lock, and throws if it lets them pass. */
export async function proveExclusionCheck(arena: Arena): Promise<string> {
  try {
    await race(arena, 'unlocked', { processes: 2, section: 5 }, 0.2);
  } catch (error) {
    if (error instanceof ExclusionError) return error.message;
    throw error;
  }
  throw new Error('The exclusion check passed a run without a lock');
}

/** Gets the hot code of the servers, and of every worker that these rows use, compiled. A link adds no latency yet. */
export async function warmUp(arena: Arena, rows: Row[], { warmUp: factor, size }: Options): Promise<void> {
  console.error('Warming up ZooKeeper');
  await race(arena, 'floor', { ...NEW_NAMES, processes: arena.zookeeper.servers.length }, factor * JVM_WARM_UP.first);

  const pooled = rows.flatMap(({ contestant, pooledProcesses: processes }) =>
    contestant && processes ? { contestant, processes: scaled(processes, size) } : [],
  );
  for (const family of new Set(pooled.map(({ contestant }) => familyOf(contestant)))) {
    console.error(`Warming up ${family}`);
    const own = pooled.filter(({ contestant }) => familyOf(contestant) === family);
    const contestants = new Set(own.map(({ contestant }) => contestant));
    const processes = Math.max(...own.map((row) => row.processes));
    const { first, further } = family === 'curator' ? JVM_WARM_UP : NODE_WARM_UP;
    const seconds = (factor * (first + further * (processes - 1))) / (WARM_UP_COURSES.length * contestants.size);
    for (const contestant of contestants) {
      for (const course of WARM_UP_COURSES) await race(arena, contestant, { ...course, processes }, seconds);
    }
  }
}
