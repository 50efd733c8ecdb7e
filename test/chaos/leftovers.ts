import { execFileSync } from 'node:child_process';
import { dirname } from 'node:path';
import { waitFor } from '../../scripts/wait-for';
import type { Ensemble } from '../../scripts/zookeeper/launcher';

/**
 * Waits until the ensemble has no watch, and only the nodes that it had before any lock was taken. Call it while the
 * sessions are open: closing them would clear away what they forgot.
 */
export async function awaitCleanEnsemble(ensemble: Ensemble, nodesAtRest: number): Promise<void> {
  let left = '';
  await waitFor('the ensemble to be clean', async () => {
    await ensemble.serving();
    const { nodes, ephemerals, watches } = await ensemble.stats();
    left = `${nodes - nodesAtRest} nodes (${ephemerals} ephemeral) and ${watches} watches`;
    return nodes === nodesAtRest && watches === 0;
  }).catch(async (error: Error) => {
    const watches = await Promise.all(ensemble.servers.map((server) => server.command('wchp')));
    const ephemerals = await (await ensemble.leader()).command('dump');
    const paths = [...watches, ephemerals].join('\n').match(/(?<=^\s*)\/\w.*$/gm) ?? [];
    throw new Error(`${error.message}; it still has ${left} ${paths.slice(0, 20).join(' ')}`);
  });
}

/** Those of the pids that are still ZooKeeper client processes. A pid may have been reused, or be a zombie's. */
export function survivingClients(pids: number[]): number[] {
  const library = dirname(require.resolve('nestjs-zookeeper-lock'));
  return execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(library))
    .map((line) => parseInt(line))
    .filter((pid) => pids.includes(pid));
}
