import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { ensureDebianPackages } from '../../scripts/zookeeper/debian';
import { startApp, times, useZookeeper } from '../support/fixtures';
import { scratchFile } from '../support/replica';

const zookeeper = useZookeeper();
const JARS = ['curator-recipes', 'curator-framework', 'curator-client', 'guava', 'zookeeper', 'slf4j-nop'];
const PEERS = {
  Curator: {
    packages: ['libcurator-recipes-java', 'default-jdk-headless'],
    command: [
      'java',
      '-cp',
      JARS.map((jar) => `/usr/share/java/${jar}.jar`).join(':'),
      'test/interop/CuratorCounter.java',
    ],
  },
  kazoo: { packages: ['python3-kazoo'], command: ['/usr/bin/python3', 'test/interop/kazoo_counter.py'] },
};

it.for(Object.entries(PEERS))('loses no update beside %s', { timeout: 180_000 }, async ([name, peer], { skip }) => {
  try {
    ensureDebianPackages(peer.packages);
  } catch (error) {
    if (process.env.CI) throw error;
    skip((error as Error).message);
  }
  const { connect } = zookeeper();
  const { locks } = await startApp({ connect, rootPath: '/interop' });
  const file = scratchFile();
  const [program, ...args] = peer.command;
  let isPeerDone = false;
  const running = promisify(execFile)(program!, [...args, connect, `/interop/${name}`, file, '200']);
  running.finally(() => (isPeerDone = true)).catch(() => {});
  await expect.poll(() => isPeerDone || readFileSync(file, 'utf8') !== '', { timeout: 60_000, interval: 1 }).toBe(true);

  let ours = 0;
  const increment = async () => {
    writeFileSync(file, await sleep(1, `${readFileSync(file, 'utf8')}N`));
    ours++;
  };
  const caller = async () => {
    while (!isPeerDone) await locks.withLock(name, increment, { fair: true });
  };
  await Promise.all([running, ...times(2, caller)]);
  const marks = readFileSync(file, 'utf8');
  expect([marks.replaceAll('N', '').length, marks.replaceAll('P', '').length]).toEqual([200, ours]);
  expect(marks.split('NP').length).toBeGreaterThan(20);
});
