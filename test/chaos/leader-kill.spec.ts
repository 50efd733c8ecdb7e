import { expect, it, onTestFinished } from 'vitest';
import { startZookeeper } from '../../scripts/zookeeper/launcher';
import { startApplication } from './application';
import { killLeaderAndLock } from './leader-kill';

it('keeps held locks and grants new ones after the leader is killed, at the default session timeout', async () => {
  const ensemble = await startZookeeper({ servers: 3 });
  onTestFinished(() => ensemble.stop());
  const { connect } = ensemble;
  const [holder, rival] = await Promise.all([startApplication({ connect }), startApplication({ connect })]);
  onTestFinished(holder.close);
  onTestFinished(rival.close);
  const kinds = { plain: {}, fair: { fair: true }, shared: { shared: true }, permit: { permits: 2 } };
  const held = await Promise.all(Object.entries(kinds).map(([name, options]) => holder.locks.acquire(name, options)));
  const tokenBefore = await held[0]!.fencingToken();

  await killLeaderAndLock(ensemble, holder.locks);
  await rival.locks.withLock('once reconnected', () => {});

  for (const lock of held) {
    await lock.assertHeld();
    expect(lock.signal.aborted).toBe(false);
    expect(await rival.locks.tryAcquire(lock.name)).toBeNull();
    await lock.release();
  }
  expect(await rival.locks.withLock('plain', (lock) => lock.fencingToken())).toBeGreaterThan(tokenBefore);
}, 120_000);
