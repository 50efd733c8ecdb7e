import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../clock';
import type { Figures } from '../figures';
import type { Arena } from '../harness/arena';
import { type Course, race } from '../harness/race';
import { type Effort, scaled, type Workload } from './workload';

const NAMES = 30_000;
const CALLERS = 60;
const PATIENCE = 60_000;
const ONLY_READS: Course = { newNameEachTime: true, readsPerWrite: NAMES };

export const FOLDERS: Workload = {
  name: 'folders',
  title: `Folders left a minute after ${NAMES.toLocaleString('en')} distinct \`shared\` names`,
  setups: ['stock'],
  columns: ['rate', 'p99', 'folders'],
  rows: [{ contestant: 'service', measure: countFoldersLeft }],
  hasOneRound: true,
};

async function countFoldersLeft(arena: Arena, { size }: Effort): Promise<Figures> {
  // One plain lock makes the root, which is there to stay.
  await race(arena, 'service', {}, 0);
  const before = await lastingNodes(arena);
  const startedAt = now();
  const leastCalls = scaled(NAMES / CALLERS, size);
  const { p99 } = await race(arena, 'service', { ...ONLY_READS, callers: CALLERS, leastCalls }, 0);
  const rate = (1000 * CALLERS * leastCalls) / (now() - startedAt);

  const countAt = now() + PATIENCE * size;
  while (now() < countAt && (await lastingNodes(arena)) > before) await sleep(100);
  return { rate, p99, folders: Math.max(0, (await lastingNodes(arena)) - before) };
}

async function lastingNodes({ zookeeper }: Arena): Promise<number> {
  const { nodes, ephemerals } = await zookeeper.stats();
  return nodes - ephemerals;
}
