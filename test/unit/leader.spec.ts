import { setTimeout as sleep } from 'node:timers/promises';
import type { Lock } from 'nestjs-zookeeper-lock';
import { LockTester, ZookeeperLockTestingModule } from 'nestjs-zookeeper-lock/testing';
import { describe, expect, it } from 'vitest';
import { aborted, gate, startModule } from '../support/fixtures';

const start = () => startModule({ imports: [ZookeeperLockTestingModule] });

it('backs off when its work throws', async () => {
  const { locks, logs } = await start();
  locks.lead('a', () => Promise.reject(new Error('no broker')));
  const pauses = () =>
    logs.flatMap((line) => /^error .*next campaign in (\d+) ms: Error: no broker/.exec(line)?.[1] ?? []);
  await expect.poll(pauses).toEqual(['1000', '2000']);
});

it('keeps the lock while it steps down, and says when it leads', async () => {
  const { app, locks } = await start();
  const rival = await app.get(LockTester).holdElsewhere('a');
  const [leading, windDown] = [gate(), gate()];
  const leadership = locks.lead('a', async (lock) => {
    leading.open();
    await aborted(lock.signal);
    await windDown.opened;
  });
  expect(leadership.isLeader).toBe(false);
  await rival.release();
  await leading.opened;
  expect(leadership.isLeader).toBe(true);
  const stopped = leadership.stop();
  expect(leadership.isLeader).toBe(false);
  expect((await locks.inspect('a')).holders).toHaveLength(1);
  windDown.open();
  await stopped;
  expect((await locks.inspect('a')).holders).toEqual([]);
});

describe.each(['stop()', 'shutdown', 'a loss'])('after %s', (ending) => {
  async function failuresOf(work: (lock: Lock) => Promise<unknown>) {
    const { app, locks, logs } = await start();
    const leadership = locks.lead('a', work);
    await expect.poll(() => leadership.isLeader).toBe(true);
    if (ending === 'shutdown') await app.close();
    if (ending === 'a loss') app.get(LockTester).lose('a');
    await leadership.stop();
    return logs.filter((line) => line.includes('leading failed'));
  }

  it("logs the work's own error", async () => {
    const work = ({ signal }: Lock) => aborted(signal).then(() => Promise.reject(new Error('flush failed')));
    expect(await failuresOf(work)).toEqual([expect.stringMatching(/^error Lock "a".*Error: flush failed/)]);
  });

  it('says nothing of the abort itself', async () => {
    expect(await failuresOf(({ signal }) => aborted(signal).then(() => signal.throwIfAborted()))).toEqual([]);
    expect(await failuresOf(({ signal }) => sleep(60_000, undefined, { signal }))).toEqual([]);
  });
});
