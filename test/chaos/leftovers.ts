import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import ZooKeeper from 'zookeeper';
import { waitFor } from '../../scripts/wait-for';
import type { Ensemble } from '../../scripts/zookeeper/launcher';

const ROOT = '/locks';
/** The jobs' records are meant to stay, and so are the watches on them. */
const RECORDS = '.ticks';

/**
 * Waits until the ensemble has no watch, no ephemeral node and no lock folder. Call it while the sessions are open:
 * closing them would clear away what they forgot.
 */
export async function awaitCleanEnsemble(
  ensemble: Ensemble,
  patience?: number,
  auth?: { username: string; password: string },
): Promise<void> {
  const client = new ZooKeeper({ connect: ensemble.connect, timeout: 30_000, debug_level: 0 });
  client.init({});
  await once(client as never, 'connect');
  if (auth) client.add_auth('digest', `${auth.username}:${auth.password}`, () => {});
  let left = '';
  const isClean = async () => {
    const { ephemerals, watches: allWatches } = await ensemble.stats();
    const watches = allWatches - (await countWatchesOnRecords(ensemble));
    const nodes = (await client.get_children(ROOT, false)).filter((name) => name !== RECORDS);
    left = `${ephemerals} ephemeral nodes, ${watches} watches, and ${nodes.length} nodes in ${ROOT}: ${nodes.slice(0, 20).join(' ')}`;
    return ephemerals === 0 && watches === 0 && nodes.length === 0;
  };
  try {
    await waitFor('the ensemble to be clean', isClean, patience);
  } catch (error) {
    const watched = await Promise.all(ensemble.servers.map((server) => server.command('wchp')));
    const ephemeral = await (await ensemble.leader()).command('dump');
    const paths = [...watched, ephemeral].join('\n').match(/(?<=^\s*)\/\w.*$/gm) ?? [];
    throw new Error(
      `${(error as Error).message}; it still has ${left}\n${paths
        .filter((path) => !path.includes(RECORDS))
        .slice(0, 20)
        .join(' ')}`,
    );
  } finally {
    client.close();
  }
}

async function countWatchesOnRecords({ servers }: Ensemble): Promise<number> {
  // Each path is followed by one indented line for each session that watches it.
  const byPath = (await Promise.all(servers.map((server) => server.command('wchp')))).join('\n').split(/^(?=\/)/m);
  return (
    byPath
      .filter((lines) => lines.startsWith(`${ROOT}/${RECORDS}/`))
      .join('')
      .split('\t').length - 1
  );
}

/** Those of the pids that are still ZooKeeper client processes. A pid may have been reused, or be a zombie's. */
export function survivingClients(pids: number[]): number[] {
  return execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes('zookeeper/child/main.js'))
    .map((line) => parseInt(line))
    .filter((pid) => pids.includes(pid));
}
