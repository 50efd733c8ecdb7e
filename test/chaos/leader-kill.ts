import { setTimeout as delay } from 'node:timers/promises';
import type { ZookeeperLockService } from 'nestjs-zookeeper-lock';
import type { Ensemble } from '../../scripts/zookeeper/launcher';
import { now } from './history';

const PROBE_INTERVAL = 5;

/** Kills the ensemble's leader and asks for a new lock. The times count from the kill, in milliseconds. */
export async function killLeaderAndLock(
  ensemble: Ensemble,
  locks: ZookeeperLockService,
): Promise<{ servingAfter: number; grantedAfter: number }> {
  const leader = await ensemble.leader();
  const killedAt = now();
  await leader.kill();
  const [servingAt, grantedAt] = await Promise.all([newLeaderServes(ensemble), locks.withLock('after the kill', now)]);
  return { servingAfter: servingAt - killedAt, grantedAfter: grantedAt - killedAt };
}

/** The probes overlap: one that hangs would make the ensemble seem to serve later, and the lock seem faster. */
async function newLeaderServes({ servers }: Ensemble): Promise<number> {
  const deadline = now() + 45_000;
  let servingAt: number | undefined;
  while (servingAt === undefined) {
    if (now() > deadline) throw new Error('The ensemble elected no new leader');
    for (const server of servers.filter(({ running }) => running)) {
      const askedAt = now();
      void server.mode().then((mode) => mode === 'leader' && (servingAt ??= askedAt));
    }
    await delay(PROBE_INTERVAL);
  }
  return servingAt;
}
