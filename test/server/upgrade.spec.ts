import { readFileSync } from 'node:fs';
import type { LockOptions } from 'nestjs-zookeeper-lock';
import { expect, it } from 'vitest';
import { startApp, useZookeeper } from '../support/fixtures';
import { scratchFile, startReleasedReplica, startReplica } from '../support/replica';

const zookeeper = useZookeeper();

it.each<[string, LockOptions[]]>([
  ['plain', [{}]],
  ['fair', [{ fair: true }]],
  ['mixed', [{}, {}, { fair: true }, { permits: 1 }]],
])(
  'excludes replicas of the released build, with tokens that rise across both (%s)',
  async (name, kinds) => {
    const options = { connect: zookeeper().connect, rootPath: `/${name}` };
    const replicas = await Promise.all([startReleasedReplica(options), startReplica(options), startReplica(options)]);
    const file = scratchFile();
    const runs = replicas.map((replica, index) =>
      replica.run(
        async ({ locks, read, write, sleep }, { file, kinds, index }) => {
          const caller = async (offset: number) => {
            for (let round = offset; round < offset + 60; round++) {
              const names = round % 3 === 0 ? ['ä/b', 'ä/c', 'a'] : 'ä/b';
              await locks.withLock(
                names,
                async (lock) => write(file, await sleep(1, `${read(file)}${index} ${await lock.fencingToken()}\n`)),
                kinds[round % kinds.length],
              );
              await sleep(round % 7);
            }
          };
          await Promise.all([caller(0), caller(1)]);
        },
        { file, kinds, index },
      ),
    );
    await Promise.all(runs);
    const lines = readFileSync(file, 'utf8').trim().split('\n');
    const tokens = lines.map((line) => BigInt(line.slice(2)));
    expect(tokens).toHaveLength(360);
    expect(tokens.filter((token, index) => index > 0 && token <= tokens[index - 1]!)).toEqual([]);
    expect(lines.filter((line, index) => line[0] === '0' && lines[index - 1]?.[0] !== '0').length).toBeGreaterThan(1);
  },
  120_000,
);

it('shares a read lock with a released replica, and sees, revokes and is revoked by one', async () => {
  const options = { connect: zookeeper().connect };
  const [old, { locks }] = [await startReleasedReplica(options), await startApp(options)];
  const ours = await locks.acquire('read', { shared: true });
  await old.run(({ locks }) => locks.acquire('read', { shared: true }).then(() => {}));
  expect((await locks.inspect('read')).holders).toMatchObject([{ pid: process.pid }, { pid: old.pid }]);
  expect(await old.run(({ locks }) => locks.revoke('read'))).toHaveLength(2);
  expect(ours.signal.aborted).toBe(true);
  await old.run(({ locks }) => locks.acquire('plain').then(() => {}));
  expect(await locks.revoke('plain')).toMatchObject([{ pid: old.pid }]);
});
