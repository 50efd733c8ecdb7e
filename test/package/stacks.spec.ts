import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp, readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { Test, type TestingModule } from '@nestjs/testing';
import { ZookeeperLockModule, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { waitFor } from '../../scripts/wait-for';
import { type Ensemble, startZookeeper } from '../../scripts/zookeeper/launcher';
import { startProxy } from '../../scripts/zookeeper/proxy';
import { INSTALL_TIMEOUT, run, Workspace } from '../consumers/consumer';

const BUILDS = { tsc: [], swc: ['--builder', 'swc'], webpack: ['--webpack'] };
const BUSY = { statusCode: 409, code: 'LOCK_TIMEOUT', message: 'The resource is busy. Try again later.' };

let workspace: Workspace;
let folder: string;
let zookeeper: Ensemble;
let otherReplica: TestingModule;

beforeAll(async () => {
  workspace = await Workspace.create();
  folder = await workspace.install('stacks', '--ignore-scripts', workspace.tarball);
  // Compiling the addon once more would show nothing that the install tests do not.
  await cp('node_modules/zookeeper', join(folder, 'node_modules/zookeeper'), { recursive: true });
  for (const [builder, flags] of Object.entries(BUILDS)) {
    await run(folder, ['node_modules/.bin/nest', 'build', ...flags]);
    await rename(join(folder, 'dist'), join(folder, builder));
  }
  zookeeper = await startZookeeper();
  const imports = [ZookeeperLockModule.forRoot({ connect: zookeeper.connect })];
  otherReplica = await Test.createTestingModule({ imports }).compile();
}, INSTALL_TIMEOUT);

afterAll(async () => {
  await otherReplica?.close();
  await zookeeper?.stop();
  await workspace?.remove();
});

const holdElsewhere = (name: string) => otherReplica.get(ZookeeperLockService).acquire(name);

async function startApp(args: string[], env: NodeJS.ProcessEnv = {}) {
  const child = spawn(process.execPath, args, {
    cwd: folder,
    env: { ...process.env, NODE_ENV: 'production', NO_COLOR: '1', ZOOKEEPER: zookeeper.connect, ...env },
  });
  const closed = once(child, 'close');
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const url = await waitFor('the app to listen', () => {
    if (child.exitCode !== null) throw new Error(output);
    return /Serving (\S+)\n/.exec(output)?.[1];
  });
  const get = (path: string) => fetch(`${url}/${path}`);
  return {
    get,
    text: async (path: string) => (await get(path)).text(),
    json: async (path: string) => (await get(path)).json(),
    async query(query: string) {
      const headers = { 'content-type': 'application/json' };
      return (await fetch(`${url}/graphql`, { method: 'POST', headers, body: JSON.stringify({ query }) })).json();
    },
    output: () => output,
    async stop() {
      child.kill('SIGKILL');
      await closed;
    },
  };
}

describe.each(Object.keys(BUILDS))('an app built with %s', (builder) => {
  let app: Awaited<ReturnType<typeof startApp>>;

  beforeAll(async () => {
    app = await startApp([`${builder}/main.js`]);
  });
  afterAll(() => app?.stop());

  it.each(['lock-above', 'lock-below', 'observable'])('locks the Fastify route %s', async (route) => {
    await using _held = await holdElsewhere('order:taken');

    expect(await app.text(`${route}/7`)).toBe('order:7');
    const refused = await app.get(`${route}/taken`);
    expect([refused.status, await refused.json()]).toEqual([409, BUSY]);
  });

  it.each(['lockAbove', 'lockBelow'])('locks the resolver %s, whose client learns only the code', async (field) => {
    await using _held = await holdElsewhere('order:taken');

    expect(await app.query(`{ ${field}(id: "7") }`)).toEqual({ data: { [field]: 'order:7' } });
    expect(await app.query(`{ ${field}(id: "taken") }`)).toEqual({
      data: null,
      errors: [{ message: BUSY.message, extensions: { code: BUSY.code }, path: [field], locations: expect.any(Array) }],
    });
  });

  it.each(['lockAbove', 'lockBelow'])(
    'locks the message handler %s, whose client learns only the code',
    async (name) => {
      await using _held = await holdElsewhere('order:taken');

      expect(await app.json(`send/${name}/7`)).toEqual({ reply: 'order:7' });
      expect(await app.json(`send/${name}/taken`)).toEqual({ error: { status: 'error', ...BUSY } });
    },
  );

  it('locks a gateway, whose client learns only the code', async () => {
    await using _held = await holdElsewhere('order:told');

    expect(await app.json('tell-gateway/7')).toEqual({ event: 'paid', data: 'order:7' });
    expect(await app.json('tell-gateway/told')).toEqual({ event: 'exception', data: { status: 'error', ...BUSY } });
    await expect.poll(app.output).toContain('Lock "order:told" is taken');
  });

  it('locks an @Sse route and a @ResolveField, whose clients learn no name', async () => {
    await using _held = await holdElsewhere('order:taken');

    expect(await app.text('events/7')).toContain('data: order:7');
    expect(await app.query('{ parcel(id: "7") { label } }')).toEqual({ data: { parcel: { label: 'order:7' } } });
    const field = JSON.stringify(await app.query('{ parcel(id: "taken") { label } }'));
    for (const reply of [await app.text('events/taken'), field]) {
      expect(reply).toMatch(/The lock is taken|LOCK_TIMEOUT/);
      expect(reply).not.toContain('order');
    }
  });

  it('logs a microservice event that could not get its lock, since no client hears of it', async () => {
    await using _held = await holdElsewhere('order:published');

    await app.get('publish/paid/published');

    await expect.poll(app.output).toContain('Lock "order:published" is taken');
  });

  it.each(['paid', 'shipped'])('locks the @OnEvent listener of %s, and logs its failure', async (event) => {
    await using _held = await holdElsewhere(`order:${event}`);

    expect(await app.json(`emit/${event}/7`)).toEqual(['order:7']);
    expect(await app.json(`emit/${event}/${event}`)).toEqual([null]);
    await expect.poll(app.output).toMatch(/ERROR \[Event\] .*The lock is taken/);
  });

  it.each([
    ['lock-above', 'HttpHandlers_lockAbove'],
    ['lock-below', 'HttpHandlers_lockBelow'],
  ])('describes %s in Swagger', async (route, operationId) => {
    const parameters = [{ name: 'id', in: 'path', schema: { type: 'string' } }];
    const get = { operationId, parameters, summary: 'Pay an order', responses: { 409: { description: 'Busy' } } };

    expect(await app.json('api-json')).toMatchObject({ paths: { [`/${route}/{id}`]: { get } } });
  });
});

describe('errors', () => {
  it('name no host to any client when ZooKeeper is away', async () => {
    const proxy = await startProxy(zookeeper.servers[0]!.port);
    const app = await startApp(['tsc/main.js'], { ZOOKEEPER: `127.0.0.1:${proxy.port}` });
    onTestFinished(() => app.stop().then(() => proxy.close()));

    proxy.refuse();
    await expect.poll(app.output).toContain('ZooKeeper disconnected');

    const replies = [
      app.json('lock-above/7'),
      app.query('{ lockAbove(id: "7") }'),
      app.json('send/lockAbove/7'),
      app.json('tell-gateway/7'),
    ];
    for (const reply of await Promise.all(replies)) {
      expect(JSON.stringify(reply)).toContain('"code":"LOCK_UNAVAILABLE"');
      expect(JSON.stringify(reply)).not.toMatch(/127\.0\.0\.1|order|\/locks/);
    }
    const field = JSON.stringify(await app.query('{ parcel(id: "7") { label } }'));
    for (const reply of [await app.text('events/7'), field]) {
      expect(reply).toContain('unavailable');
      expect(reply).not.toMatch(/127\.0\.0\.1|order|\/locks/);
    }
  });

  it("still reach the application's own global filter", async () => {
    const app = await startApp(['tsc/main.js'], { CATCH_ALL: 'yes' });
    onTestFinished(() => app.stop());
    await using _held = await holdElsewhere('order:taken');

    const reply = await app.json('lock-above/taken');
    expect(reply).toMatchObject({ caught: 'LockTimeoutError', code: 'LOCK_TIMEOUT' });
    expect(JSON.stringify(reply)).not.toContain('order');
  });

  it("are logged by a hybrid application's microservice, which has no global filters", async () => {
    // With no wait, so that the line cannot be the warning of a wait that ran out.
    const app = await startApp(['tsc/main.js'], { OWN_CONFIG: 'yes', WAIT: '0' });
    onTestFinished(() => app.stop());
    await using _held = await holdElsewhere('order:taken');

    expect(JSON.stringify(await app.json('send/lockAbove/taken'))).not.toContain('order');
    await expect.poll(app.output).toContain('Lock "order:taken" is taken');
  });
});

describe('the child process', () => {
  // It shares the application's stderr, where a second debugger or agent would announce itself.
  it.each([
    ['on the command line', ['--inspect=127.0.0.1:0', '--require=./agent.js'], ''],
    ['in NODE_OPTIONS', [], '--inspect=127.0.0.1:0 --require=./agent.js'],
  ])('inherits neither a debugger nor an agent given %s', async (_, flags, NODE_OPTIONS) => {
    const app = await startApp([...flags, 'tsc/main.js'], { NODE_OPTIONS });
    onTestFinished(() => app.stop());

    expect(await app.text('lock-above/7')).toBe('order:7');
    await app.stop();
    expect(app.output().match(/Debugger listening|Agent loaded/g)).toEqual(['Debugger listening', 'Agent loaded']);
  });

  it('serves each cluster worker, and lets it exit', async () => {
    await run(folder, [process.execPath, 'tsc/cluster.js', 'ledger.txt', '3', '50'], { ZOOKEEPER: zookeeper.connect });

    const lines = (await readFile(join(folder, 'ledger.txt'), 'utf8')).trim().split('\n');
    expect(lines.toSorted()).toEqual([1, 2, 3].flatMap((id) => Array<string>(50).fill(`worker ${id}`)));
  });
});
