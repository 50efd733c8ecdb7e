import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Test } from '@nestjs/testing';
import { ZookeeperLockModule, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { waitFor } from '../../scripts/wait-for';
import { isFree, reservePorts } from '../../scripts/zookeeper/ports';

const COMMAND = resolve(JSON.parse(readFileSync('package.json', 'utf8')).bin['nestjs-zookeeper-lock-server']);

let project: string;
let port: number;

beforeEach(async () => {
  project = mkdtempSync(join(tmpdir(), 'my café\\shop '));
  const ports = await reservePorts(2);
  port = ports.first;
  onTestFinished(() => {
    ports.release();
    rmSync(project, { recursive: true, maxRetries: 5 });
  });
});

function launch(port: number | string) {
  const child = spawn(process.execPath, [COMMAND, '--port', String(port)], { cwd: project });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const ended = once(child, 'close').then(([code]) => ({ code, output }));
  onTestFinished(() => void child.kill());
  return { child, ended, output: () => output };
}

async function start(port: number) {
  const { child, output } = launch(port);
  await waitFor('the local server', () => child.exitCode !== null || output().includes('ZooKeeper serves'));
  expect(output()).toContain(`ZooKeeper serves on 127.0.0.1:${port}`);
  return async function stop(signal: NodeJS.Signals) {
    child.kill(signal);
    await waitFor('the local server to free its port', () => isFree(port));
  };
}

async function takeToken(port: number) {
  const imports = [ZookeeperLockModule.forRoot({ connect: `127.0.0.1:${port}` })];
  const app = await Test.createTestingModule({ imports }).compile();
  try {
    return await app.get(ZookeeperLockService).withLock('stock', (lock) => lock.fencingToken());
  } finally {
    await app.close();
  }
}

describe('the local server', () => {
  it('has rising fencing tokens after Ctrl-C, and after kill -9 and a change of port', async () => {
    let stop = await start(port);
    const first = await takeToken(port);
    await stop('SIGINT');

    stop = await start(port);
    const second = await takeToken(port);
    await stop('SIGKILL');

    await start(port + 1);
    expect(second).toBeGreaterThan(first);
    expect(await takeToken(port + 1)).toBeGreaterThan(second);
    expect(readdirSync(project)).toEqual(['.zookeeper']);
    expect(readdirSync(join(project, '.zookeeper/data/version-2'))).toContain('log.1');
    expect(readFileSync(join(project, '.zookeeper/.gitignore'), 'utf8')).toBe('*\n');
  }, 120_000);

  it('refuses to start a second server on the same data', async () => {
    await start(port);

    expect(await launch(port + 1).ended).toEqual({
      code: 1,
      output: `It is already running here, on 127.0.0.1:${port}\n`,
    });
  });

  it('names a port that is taken', async () => {
    const listener = createServer().listen(port, '127.0.0.1');
    onTestFinished(() => void listener.close());
    await once(listener, 'listening');

    expect(await launch(port).ended).toEqual({
      code: 1,
      output: expect.stringContaining(`listen on 127.0.0.1:${port}`),
    });
  });

  it.each(['', 'abc', '0', '65536', '21.81'])('refuses the port "%s", and writes nothing', async (text) => {
    expect(await launch(text).ended).toEqual({ code: 1, output: expect.stringContaining('from 1 to 65535') });
    expect(readdirSync(project)).toEqual([]);
  });
});
