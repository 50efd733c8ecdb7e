// Runs the samples of docs/recipes.md.
import { truncateSync } from 'node:fs';
import { request } from 'node:http';
import { BullModule, getQueueToken } from '@nestjs/bullmq';
import { type ExecutionContext, type INestApplication, Injectable } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { ClsPluginTransactional, Propagation, Transactional, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { createPostgresBackend, type Queue, setDefaultBackendFactory } from 'bullmq';
import { ClsModule } from 'nestjs-cls';
import { DistributedLock } from 'nestjs-zookeeper-lock';
import { DataSource } from 'typeorm';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { type Postgres, startPostgres } from '../../scripts/postgres';
import { gate, startApp, times, useZookeeper } from '../support/fixtures';
import { scratchFile } from '../support/replica';
import { importSample } from '../support/samples';

const zookeeper = useZookeeper();
const start = (metadata: Parameters<typeof startApp>[1]) =>
  startApp({ connect: zookeeper().connect, waitTimeout: Infinity }, metadata);
const recipe = (className: string) => importSample('docs/recipes.md', className);

let postgres: Postgres;
beforeAll(async () => void (postgres = await startPostgres()), 300_000);
afterAll(() => postgres?.stop());

describe('transactions', () => {
  async function startBank(...providers: (new (...args: any[]) => unknown)[]) {
    const db = await new DataSource({ type: 'postgres', url: postgres.url, poolSize: 5 }).initialize();
    onTestFinished(() => db.destroy());
    await db.query('DROP TABLE IF EXISTS account');
    await db.query('CREATE TABLE account AS SELECT generate_series(0, 2) AS id, 1000 AS balance');
    class Database {}
    const database = { module: Database, providers: [{ provide: DataSource, useValue: db }], exports: [DataSource] };
    const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
    const plugins = [new ClsPluginTransactional({ imports: [database], adapter })];
    const started = await start({ imports: [ClsModule.forRoot({ global: true, plugins })], providers });
    const balances = async () =>
      (await db.query('SELECT balance FROM account ORDER BY id')).map((row: any) => row.balance);
    return { ...started, db, balances };
  }

  it('keep the total through 300 transfers at once', async () => {
    const Bank = await recipe('Bank');
    const { app, balances } = await startBank(Bank);
    await Promise.all(times(300, (index) => app.get(Bank).transfer(index % 3, (index + 1) % 3, 1 + (index % 3))));
    expect(await balances()).toEqual([1200, 900, 900]);
  });

  it('hold no connection while they wait', async () => {
    const Bank = await recipe('Bank');
    const { app, locks, db, balances } = await startBank(Bank);
    const held = await locks.acquire('account:0');
    const transfers = Promise.all(times(20, () => app.get(Bank).transfer(0, 1, 1)));
    await locks.inspect('account:0');
    const pool = (db.driver as any).master;
    expect(pool.totalCount - pool.idleCount).toBe(0);
    await held.release();
    await transfers;
    expect(await balances()).toEqual([980, 1020, 1000]);
  });

  @Injectable()
  class Deposits {
    constructor(private readonly db: TransactionHost<TransactionalAdapterTypeOrm>) {}

    @Transactional()
    async unlockedCaller(deposit: () => Promise<unknown>) {
      await deposit();
    }

    @Transactional()
    @DistributedLock('deposit')
    async lockedCaller() {
      await this.joining();
    }

    @DistributedLock('deposit', { reentrant: true })
    @Transactional()
    async joining() {
      const [{ balance }] = await this.db.tx.query('SELECT balance FROM account WHERE id = 0');
      await this.db.tx.query('UPDATE account SET balance = $1 WHERE id = 0', [balance + 1]);
    }

    @Transactional(Propagation.RequiresNew)
    @DistributedLock('deposit')
    async committing() {
      await this.joining();
    }
  }

  it.each<[string, (deposits: Deposits) => Promise<void>]>([
    ['the lock is on the caller', (deposits) => deposits.lockedCaller()],
    ['the method commits by itself', (deposits) => deposits.unlockedCaller(() => deposits.committing())],
  ])("lose no update in a caller's transaction if %s", async (_, deposit) => {
    const { app, balances } = await startBank(Deposits);
    // Fewer callers than connections, because one that commits by itself needs a second.
    const caller = async () => {
      for (let count = 0; count < 15; count++) await deposit(app.get(Deposits));
    };
    await Promise.all(times(4, caller));
    expect(await balances()).toEqual([1060, 1000, 1000]);
  });
});

it('delays a BullMQ job whose lock is busy, at the cost of no attempt', async () => {
  setDefaultBackendFactory(createPostgresBackend);
  const connection = { connectionString: postgres.url, migrate: true } as never;
  const { app, locks } = await start({
    imports: [BullModule.forRoot({ connection }), BullModule.registerQueue({ name: 'orders' })],
    providers: [await recipe('OrderProcessor')],
  });
  const queue = app.get<Queue>(getQueueToken('orders'));
  const held = await locks.acquire('order:7');
  const job = await queue.add('ship', { orderId: 7 }, { attempts: 1 });
  await expect.poll(() => job.getState()).toBe('delayed');
  await held.release();
  await expect.poll(() => job.getState()).toBe('completed');
  expect(await queue.getJob(job.id!)).toMatchObject({ returnvalue: 'shipped 7', attemptsMade: 1 });
});

async function send(app: INestApplication, method: string, path: string) {
  const headers = { 'content-type': 'application/json' };
  const sent = request(`${await app.getUrl()}/${path}`, { method, headers }).on('error', () => {});
  return sent.end(method === 'POST' ? '{}' : undefined);
}

it('holds the lock of a stream while it is read, and frees it at the end or on a hang-up', async () => {
  const LedgerController = await recipe('LedgerController');
  const { app, locks } = await start({ controllers: [LedgerController] });
  const file = (app.get(LedgerController).file = scratchFile());
  await app.listen(0, '127.0.0.1');
  const holders = async () => (await locks.inspect('ledger')).holders.length;

  truncateSync(file, 1e9);
  const stalled = (await send(app, 'GET', 'ledger')).on('response', () => {});
  await expect.poll(holders).toBe(1);
  stalled.destroy();
  await expect.poll(holders).toBe(0);

  truncateSync(file, 1e6);
  expect((await (await fetch(`${await app.getUrl()}/ledger`)).arrayBuffer()).byteLength).toBe(1e6);
  await expect.poll(holders).toBe(0);
});

it.each(['in a guard', 'in the queue'])('drops a request whose client hung up %s, and no other', async (where) => {
  const closed = gate();
  const canActivate = vi.fn(async (context: ExecutionContext) => {
    context.switchToHttp().getResponse().once('close', closed.open);
    if (where === 'in a guard') await closed.opened;
    return true;
  });
  const { app, locks, events, logs } = await start({
    controllers: [await recipe('ReportController')],
    providers: [{ provide: APP_GUARD, useValue: { canActivate } }],
  });
  await app.listen(0, '127.0.0.1');
  const held = await locks.acquire('report:1');
  const leaving = await send(app, 'POST', 'reports/1');
  await expect.poll(() => canActivate.mock.calls).toHaveLength(1);
  leaving.destroy();
  await closed.opened;

  const headers = { 'content-type': 'application/json' };
  const staying = fetch(`${await app.getUrl()}/reports/1`, { method: 'POST', headers, body: '{}' });
  await expect.poll(() => canActivate.mock.calls).toHaveLength(2);
  await held.release();
  expect(await (await staying).text()).toBe('built 1');
  expect(events.filter(({ type }) => type === 'acquired')).toHaveLength(2);
  expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
});
