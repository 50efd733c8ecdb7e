// The workloads that need a new process for each measurement.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Figures } from '../figures';
import type { LoadName } from '../probes/scaling';
import { scaled, type Workload } from './workload';

export async function probe(program: 'boot' | 'scaling', ...args: string[]): Promise<Figures> {
  const file = join(__dirname, '../probes', `${program}.js`);
  const { stdout } = await promisify(execFile)(process.execPath, ['--expose-gc', file, ...args]);
  return JSON.parse(stdout) as Figures;
}

function scaling(name: LoadName, title: string, smaller: number): Workload {
  return {
    name,
    title,
    setups: ['loopback'],
    columns: ['time', 'memory', 'bytesEach', 'childRss'],
    rows: [smaller, 10 * smaller].map((count) => ({
      contestant: 'service',
      variant: `${count.toLocaleString('en')} ${name}`,
      measure: async (arena, { size }) =>
        probe(
          'scaling',
          await arena.zookeeperAddress(),
          name,
          String(scaled(smaller, size)),
          String(scaled(count, size)),
        ),
    })),
    hasOneRound: true,
  };
}

export const FOOTPRINT: Workload[] = [
  scaling('waiters', 'Queueing waiters for one name, and serving them', 10_000),
  scaling('held', 'Taking many locks, and releasing them', 1_000),
  {
    name: 'boot',
    title: 'From the start of the process until Nest has booted',
    setups: ['loopback'],
    columns: ['time'],
    rows: [
      {
        contestant: 'service',
        variant: 'With the module',
        measure: async (arena) => probe('boot', await arena.zookeeperAddress()),
      },
      { contestant: 'service', variant: 'Without it', measure: () => probe('boot') },
    ],
  },
];
