import { waitFor } from '../../scripts/wait-for';
import { now } from '../clock';
import { type Contestant, familyOf, usesRedis } from '../contestants';
import type { Figures } from '../figures';
import type { Arena } from '../harness/arena';
import { ExclusionError, plainJob } from '../harness/race';
import { LEASE } from '../job';
import type { Workload } from './workload';

const CONTESTANTS: Contestant[] = ['service', 'curator', 'redis-semaphore', 'murlock'];

export const TAKEOVER: Workload = {
  name: 'takeover',
  title: `Takeover after the holder's \`kill -9\`, with a session or lease of ${LEASE / 1000} s`,
  setups: ['loopback'],
  columns: ['time'],
  rows: CONTESTANTS.map((contestant) => ({
    contestant,
    pooledProcesses: 1,
    isMostlyIdle: familyOf(contestant) !== 'ours',
    measure: (arena) => timeTakeover(arena, contestant),
  })),
  hasOneRound: true,
};

async function timeTakeover(arena: Arena, contestant: Contestant): Promise<Figures> {
  const family = familyOf(contestant);
  const successor = (await arena.workers(family, 1))[0]!;
  const victim = await arena.startWorker(family, 1);
  const job = plainJob(contestant);
  await victim.perform({ ...job, keepsLock: true });

  const takenOver = successor.perform(job);
  // A Redis lock polls, so it has no line to join first.
  if (!usesRedis(family)) await waitFor('the successor to watch the lock', () => isWatched(arena, job.name));
  const killedAt = now();
  victim.process.kill('SIGKILL');
  await takenOver;

  const time = successor.readCalls()[0]!.enteredAt - killedAt;
  if (time < 0) throw new ExclusionError(`${contestant}: the successor got the lock while its holder lived`);
  return { time };
}

async function isWatched({ zookeeper }: Arena, name: string): Promise<boolean> {
  const watchedPaths = await Promise.all(zookeeper.servers.map((server) => server.command('wchp')));
  return watchedPaths.some((paths) => paths.includes(name));
}
