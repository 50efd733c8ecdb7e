// Workers that append to one file by reading it and writing it back, which loses lines unless they take turns.
import cluster from 'node:cluster';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DistributedLock, ZookeeperLockModule } from 'nestjs-zookeeper-lock';

const [file, workerCount, linesEach] = process.argv.slice(2);

@Injectable()
class Ledger {
  @DistributedLock('ledger')
  async append(line: string): Promise<void> {
    await writeFile(file, `${await readFile(file, 'utf8')}${line}\n`);
  }
}

@Module({ imports: [ZookeeperLockModule.forRoot({ connect: process.env.ZOOKEEPER })], providers: [Ledger] })
class WorkerModule {}

async function primary(): Promise<void> {
  await writeFile(file, '');
  const workers = Array.from({ length: Number(workerCount) }, () => cluster.fork());
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  for (const worker of workers) worker.send('start');
}

async function worker(): Promise<void> {
  const app = await NestFactory.createApplicationContext(WorkerModule);
  process.send!('ready');
  await once(process, 'message');
  for (let line = 0; line < Number(linesEach); line++) await app.get(Ledger).append(`worker ${cluster.worker!.id}`);
  await app.close();
  cluster.worker!.disconnect();
}

void (cluster.isPrimary ? primary() : worker());
