import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { Injectable } from '@nestjs/common';
import { Interval, ScheduleModule } from '@nestjs/schedule';
import { DistributedLock } from 'nestjs-zookeeper-lock';
import { describe, expect, it, onTestFinished } from 'vitest';
import { expectNothingLeft, proxyTo, startApp, times, useZookeeper } from '../support/fixtures';
import { Code, NodeKind, startOutsider } from '../support/outsider';
import { isRunning, scratchFile } from '../support/replica';

const MAIN = 'dist/cli/main.js';
const zookeeper = useZookeeper({ stock: true });
const start = (options = {}) => startApp({ connect: zookeeper().connect, ...options });
const auth = { username: 'shop', password: 'hunter:2 ü' };
const credentials = { ZOOKEEPER_USERNAME: auth.username, ZOOKEEPER_PASSWORD: auth.password };

function launch(file: string, args: string[], variables = {}) {
  const env = { PATH: process.env.PATH, ZOOKEEPER_CONNECT: zookeeper().connect, ...variables };
  const child = spawn(file, args, { env, detached: true });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const ended = once(child, 'close').then(([status, signal]) => ({ status: signal ?? status, ...output }));
  onTestFinished(() => void child.kill('SIGKILL'));
  const prints = (text: string) => expect.poll(() => output.stdout).toContain(text);
  return { child, output, ended, prints };
}

const startCli = (args: string[], variables = {}) => launch(process.execPath, [MAIN, ...args], variables);
const cli = (args: string[], variables = {}) => startCli(args, variables).ended;
const cellsOf = (table: string) => table.match(/.+/g)!.map((line) => line.split(/ {2,}/));

/** The script prints process ids, and then "ready". */
async function startScript(script: string, flags: string[] = []) {
  const run = startCli(['run', 'job', ...flags, '--', 'sh', '-c', script]);
  await run.prints('ready');
  const pids = run.output.stdout.match(/\d+/g)?.map(Number) ?? [];
  onTestFinished(() => pids.filter(isRunning).forEach((pid) => process.kill(pid, 'SIGKILL')));
  return { ...run, pids };
}

/** Deaf to SIGTERM, with a child in its group and one that `timeout` moves to another. */
const STUBBORN = `trap '' TERM; sleep 100 & echo $$ $!; timeout 100 sh -c 'trap "" TERM; echo $$ ready; exec sleep 100'; true`;

describe('questions', () => {
  it('list and inspect holders and waiters, and revoke a holder', async () => {
    const { locks } = await start();
    const held = await locks.acquire('stock:1');
    await locks.acquire('pool', { permits: 1 });
    locks.acquire('pool', { permits: 1 }).catch(() => {});
    await expect.poll(async () => (await locks.inspect('pool')).waiters).toHaveLength(1);
    const us = [hostname(), String(process.pid), expect.stringMatching(/^\d{4}-.*:\d\dZ$/)];

    expect(cellsOf((await cli([' List'])).stdout)).toEqual([
      ['NAME', 'STATE', 'MODE', 'HOST', 'PID', 'SINCE'],
      ['pool', 'holds', 'permits=1', ...us],
      ['pool', 'waits', 'permits=1', ...us],
      ['stock:1', 'holds', 'exclusive', ...us],
    ]);
    const { stdout } = await cli(['--json', 'inspect', 'pool', '--root-path= /locks/ ']);
    expect(JSON.parse(stdout)).toEqual(JSON.parse(JSON.stringify(await locks.inspect('pool'))));
    expect(cellsOf((await cli(['revoke', 'stock:1'])).stdout)[1]).toEqual(['stock:1', 'revoked', 'exclusive', ...us]);
    expect(held.signal.aborted).toBe(true);
    expect(await cli(['inspect', '--', '-x'])).toEqual({
      status: 0,
      stdout: '',
      stderr: 'nestjs-zookeeper-lock: Lock "-x" is free under /locks\n',
    });
  });

  it('show jobs', async () => {
    @Injectable()
    class Jobs {
      @Interval('mail\x1b[2J', 200)
      @DistributedLock('outbox')
      async run() {}
    }
    const options = { connect: zookeeper().connect, rootPath: '/jobs' };
    const { locks } = await startApp(options, { imports: [ScheduleModule.forRoot()], providers: [Jobs] });
    await expect.poll(async () => (await locks.jobs())[0]?.lastSuccess).toBeDefined();
    const [headings, row] = cellsOf((await cli(['jobs'], { ZOOKEEPER_ROOT_PATH: '/jobs' })).stdout);
    expect(Object.fromEntries(headings!.map((heading, column) => [heading, row![column]]))).toMatchObject({
      JOB: '"mail\\u001b[2J"',
      LOCK: 'outbox',
      PID: String(process.pid),
      LAST_SUCCESS: expect.stringMatching(/Z$/),
    });
  });

  it('keep names and hosts as text, and exact in JSON', async () => {
    const text = 'a\x1b[2J\n\x9b\u202e\u200b\u2028\u{e0041}\ud800 "é';
    const { locks } = await start();
    await locks.acquire(text);
    const outsider = await startOutsider(zookeeper().connect);
    await outsider.create('/locks/b', NodeKind.Ephemeral, JSON.stringify({ v: 1, host: text, pid: 1 }));
    const [table, json, error] = await Promise.all([cli(['list']), cli(['list', '--json']), cli([text])]);

    expect(table.stdout + json.stdout + error.stderr).toMatch(/^[ -~\né\ufffd]+$/);
    const [, first, second] = cellsOf(table.stdout);
    expect([JSON.parse(first![0]!), JSON.parse(second![3]!)]).toEqual([text, text]);
    expect(JSON.parse(json.stdout)).toMatchObject([{ name: text }, { holders: [{ host: text }] }]);
  });

  it.each([{}, credentials])('create no root and change no ACL, with the variables %j', async (variables) => {
    const outsider = await startOutsider(zookeeper().connect);
    await outsider.create('/open', NodeKind.Persistent);
    const proxy = await proxyTo(zookeeper());
    for (const action of [['list'], ['inspect', 'a'], ['revoke', 'a'], ['jobs']]) {
      const ask = (root: string) => cli([...action, '--connect', proxy.connect, '--root-path', root], variables);
      expect(await Promise.all(['/open', '/missing'].map(ask))).toMatchObject([{ status: 0 }, { status: 0 }]);
    }
    const sent = Object.entries(proxy.requests).flatMap(([operation, count]) => (count ? [operation] : []));
    expect(sent.filter((operation) => /^(create|delete|set(Data|ACL)|multi)/i.test(operation))).toEqual([]);
    expect((await outsider.get('/missing')).code).toBe(Code.NoNode);
    expect(await outsider.children('/open')).toEqual([]);

    const held = await (await start({ rootPath: '/open' })).locks.acquire('a');
    await cli(['revoke', 'a', '--root-path', '/open'], variables);
    expect(held.signal.aborted).toBe(true);
    expect((await outsider.create('/open/still')).code).toBe(Code.Ok);
  });

  it('read a restricted root with the password only', async () => {
    await (await start({ rootPath: '/private', auth })).locks.acquire('a');
    const list = (variables: object) => cli(['list', '--root-path', '/private'], { ...credentials, ...variables });
    expect(cellsOf((await list({})).stdout)[1]![0]).toBe('a');
    const refused = await list({ ZOOKEEPER_PASSWORD: 'hunter3' });
    expect(refused).toMatchObject({ status: 69, stdout: '', stderr: expect.stringContaining('credentials') });
    expect(refused.stderr).not.toContain('hunter');
  });

  it('are quiet when the pipe closes, and whole when the pipe is too small', async () => {
    const { locks } = await start();
    await locks.acquire(times(400, (index) => String(index).padEnd(500, 'x')));
    const closed = startCli(['list']);
    closed.child.stdout.destroy();
    expect(await closed.ended).toMatchObject({ status: 0, stderr: '' });
    expect(JSON.parse((await cli(['list', '--json'])).stdout)).toHaveLength(400);
  });
});

describe('usage', () => {
  it.each<[string, string, object?]>([
    ['', 'No action'],
    ['lsit', 'Unknown action "lsit"'],
    ['inspect my lock', 'Expected: inspect [OPTIONS] NAME'],
    ['run a true', 'Expected: run [OPTIONS] NAME -- COMMAND'],
    ['run -- true', 'Expected: run'],
    ['run a ls -l', "A command's own options go after --"],
    ['list --fair', 'list does not take --fair'],
    ['list --password=hunter2', 'set ZOOKEEPER_PASSWORD'],
    ['list --username shop', 'Give both'],
    ['list --tls-ca /no/such.pem', 'Invalid --tls-ca: ENOENT'],
    ['list', 'expected the path of a file', { ZOOKEEPER_TLS_KEY: '-----BEGIN hunter2' }],
    ['list', 'Invalid --root-path', { ZOOKEEPER_ROOT_PATH: ' ' }],
    ['run a --wait-timeout soon -- true', "Invalid --wait-timeout = 'soon'"],
    ['run a --shared --permits 2 -- true', 'contradict'],
  ])('refuses "%s" with: %s', async (line, message, variables) => {
    const result = await cli(line.match(/\S+/g) ?? [], variables);
    expect(result).toEqual({ status: 64, stdout: '', stderr: expect.stringContaining(message) });
    expect(result.stderr).not.toContain('hunter');
  });

  it('has help, with the same options as the manual', async () => {
    const { status, stdout } = await cli(['run', '--help']);
    const flagsIn = (text: string) => new Set([...text.match(/--[a-z][a-z-]+/g)!, '--help']);
    expect(status).toBe(0);
    expect(flagsIn(stdout)).toEqual(flagsIn(readFileSync('docs/command-line.md', 'utf8')));
  });

  it.each([[['list']], [['run', 'a', '--', 'echo', 'ran']]])('%j names the unreachable server', async (args) => {
    const proxy = await proxyTo(zookeeper());
    proxy.refuse();
    const result = await cli(args, { ZOOKEEPER_CONNECT: proxy.connect, ZOOKEEPER_CONNECT_TIMEOUT: ' 1 S' });
    expect(result).toEqual({ status: 69, stdout: '', stderr: expect.stringContaining(proxy.connect) });
  });

  it('is not loaded with the package', () => {
    const program = "require('nestjs-zookeeper-lock'); Object.keys(require.cache).join()";
    const loaded = execFileSync(process.execPath, ['-p', program], { encoding: 'utf8' });
    expect(loaded).toContain('dist/index.js');
    expect(loaded).not.toContain('dist/cli/');
  });
});

describe('run', () => {
  it('passes on arguments, streams and the exit status, and adds nothing', async () => {
    const run = startCli(['run', 'job', '--', 'sh', '-c', 'cat; echo "$@" >&2; exit 7', 'sh', '--', '--help', '$a']);
    run.child.stdin.end('input');
    expect(await run.ended).toEqual({ status: 7, stdout: 'input', stderr: '-- --help $a\n' });
    await expectNothingLeft(zookeeper());
  });

  it.each([
    [['no-such-program'], 127],
    [['./package.json'], 126],
    [['sh', '-c', 'kill -9 $$'], 137],
    [['sh', '-c', 'kill $$'], 'SIGTERM'],
  ])('ends %j with %s', async (command, status) => {
    expect(await cli(['run', 'job', '--', ...command])).toMatchObject({ status, stdout: '' });
  });

  it('gives the command the fencing token, and no password', async () => {
    const { locks } = await start({ rootPath: '/private', auth });
    const token = () => locks.withLock('job', (lock) => lock.fencingToken());
    const before = await token();
    const { stdout } = await cli(['run', 'job', '--root-path', '/private', '--', 'env'], credentials);
    const env = Object.fromEntries(stdout.match(/.+/g)!.map((line) => line.split('=')));
    expect(Object.keys(env).sort().join()).toBe('PATH,ZOOKEEPER_CONNECT,ZOOKEEPER_FENCING_TOKEN,ZOOKEEPER_USERNAME');
    expect(BigInt(env.ZOOKEEPER_FENCING_TOKEN)).toBeGreaterThan(before);
    expect(BigInt(env.ZOOKEEPER_FENCING_TOKEN)).toBeLessThan(await token());
  });

  it('waits its turn, gives up when told to, and shares with readers', async () => {
    const { locks } = await start();
    const held = await locks.acquire('job', { shared: true });
    const echo = (...flags: string[]) => startCli(['run', 'job', ...flags, '--', 'echo', 'ran']);
    const waiters = async () => (await locks.inspect('job')).waiters.length;
    expect(await echo('--shared').ended).toMatchObject({ status: 0, stdout: 'ran\n' });
    expect(await echo('--wait-timeout', '0').ended).toEqual({
      status: 75,
      stdout: '',
      stderr: expect.stringContaining('Lock "job" is taken'),
    });
    for (const signal of ['SIGINT', 'SIGKILL'] as const) {
      const cancelled = echo('--fair');
      await expect.poll(waiters).toBe(1);
      cancelled.child.kill(signal);
      expect(await cancelled.ended).toEqual({ status: signal, stdout: '', stderr: '' });
      expect(await waiters()).toBe(0);
    }
    const patient = echo('--fair', '--wait-timeout', 'Infinity');
    await expect.poll(waiters).toBe(1);
    expect(patient.output.stdout).toBe('');
    await held.release();
    expect(await patient.ended).toMatchObject({ status: 0, stdout: 'ran\n' });
  });

  it('passes signals to the whole command, and holds the lock until the last process has gone', async () => {
    const { locks } = await start();
    const child = `trap "echo usr1" USR1; trap "echo term; read _; exit" TERM; echo $$ ready; while :; do sleep 1; done`;
    const run = await startScript(`trap : USR1; sh -c '${child}'; echo next`);
    run.child.kill('SIGUSR1');
    await run.prints('usr1');
    run.child.kill('SIGTERM');
    await run.prints('term');
    await expect.poll(() => run.output.stderr).toContain('stays held');
    expect(await locks.tryAcquire('job')).toBeNull();
    run.child.stdin.end();
    expect(await run.ended).toMatchObject({ status: 'SIGTERM', stdout: expect.not.stringContaining('next') });
  });

  it.each(['process', 'process group'])(
    'ends all of the command before the lock is free, on kill -9 of its %s',
    async (target) => {
      const { locks } = await start();
      const run = await startScript(STUBBORN);
      expect(run.pids.filter(isRunning)).toHaveLength(3);
      const survivors = locks.withLock('job', () => run.pids.filter(isRunning));
      process.kill(target === 'process' ? run.child.pid! : -run.child.pid!, 'SIGKILL');
      expect(await survivors).toEqual([]);
      await run.ended;
    },
  );

  it('ends the command if the holding process is killed', async () => {
    const { locks } = await start();
    const run = await startScript(`trap '' TERM; sleep 100 & echo $$ $! ready; wait`);
    process.kill((await locks.inspect('job')).holders[0]!.pid!, 'SIGKILL');
    await expect.poll(() => run.pids.filter(isRunning)).toEqual([]);
    expect(await run.ended).toMatchObject({ status: 76, stderr: expect.stringContaining('SIGKILL') });
  });

  it('ends the command before another gets in, when it is cut off', async () => {
    const { locks } = await start();
    const proxy = await proxyTo(zookeeper());
    proxy.latency = 20;
    const run = await startScript(STUBBORN, ['--connect', proxy.connect]);
    proxy.blackHole();
    expect(await locks.withLock('job', () => run.pids.filter(isRunning))).toEqual([]);
    expect(await run.ended).toMatchObject({ status: 76, stderr: expect.stringContaining('Lock "job" was lost') });
  });

  it('reports a revocation, even if the command then exits with 0', async () => {
    const { locks } = await start();
    const run = await startScript(`trap 'echo term; exit 0' TERM; echo ready; sleep 100 & wait`, [
      '--kill-after',
      '1m',
    ]);
    await locks.revoke('job');
    expect(await run.ended).toEqual({
      status: 76,
      stdout: 'ready\nterm\n',
      stderr: expect.stringContaining('revoked'),
    });
  });

  it('ends the command at the hold timeout, before the lock is free', async () => {
    const { locks } = await start();
    const run = await startScript(STUBBORN, ['--hold-timeout', '2s']);
    expect(await locks.withLock('job', () => run.pids.filter(isRunning))).toEqual([]);
    expect(await run.ended).toMatchObject({ status: 76, stderr: expect.stringContaining('2000 ms') });
  });

  it('suspends the command with itself', async () => {
    const pidFile = scratchFile();
    const line = `node ${MAIN} run job -- sh -c 'echo $$ > ${pidFile}; echo ready$?; read a; echo got $a'`;
    const terminal = launch('script', ['-qec', 'sh -i', '/dev/null']);
    const state = () => execFileSync('ps', ['-o', 'state=', '-p', readFileSync(pidFile, 'utf8').trim()]).toString();
    terminal.child.stdin.write(`${line}\n`);
    await terminal.prints('ready0');
    terminal.child.stdin.write('\x1a');
    await expect.poll(state).toContain('T');
    terminal.child.stdin.write('fg\n');
    await expect.poll(state).not.toContain('T');
    terminal.child.stdin.write('yes\n');
    await terminal.prints('got yes');
    terminal.child.stdin.write('exit\n');
    expect((await terminal.ended).status).toBe(0);
  });

  it.each([
    ['directly', ''],
    ['through npx', 'npx --offline -c '],
  ])('lets the command read a terminal, and gives it one SIGINT for a Ctrl-C, started %s', async (_, npx) => {
    const program = scratchFile(`
      let count = 0;
      process.on('SIGINT', () => console.log('interrupt ' + ++count));
      // The pause is for a second SIGINT that may be on its way.
      process.stdin.once('data', (text) => setTimeout(() => {
        console.log('read ' + text.toString().trim() + ' after ' + count);
        process.exit(3);
      }, 300));
      console.log('terminal: ' + process.stdin.isTTY);`);
    const line = `exec node ${MAIN} run job -- node ${program}`;
    const terminal = launch('script', ['-qec', npx ? `exec ${npx}'${line}'` : line, '/dev/null']);
    await terminal.prints('terminal: true');
    terminal.child.stdin.write('\x03');
    await terminal.prints('interrupt 1');
    terminal.child.stdin.write('yes\n');
    expect(await terminal.ended).toMatchObject({ status: 3, stdout: expect.stringContaining('read yes after 1') });
  });
});
