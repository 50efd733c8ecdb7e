// Has none of the optional peers. Prints who ZooKeeper says holds the lock, during a locked call and after it.
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DistributedLock, ZookeeperLockModule, ZookeeperLockService } from 'nestjs-zookeeper-lock';

@Injectable()
class Stock {
  constructor(private readonly locks: ZookeeperLockService) {}

  @DistributedLock('stock')
  holdersUnderLock(): Promise<unknown[]> {
    return this.holders();
  }

  async holders(): Promise<unknown[]> {
    const { holders } = await this.locks.inspect('stock');
    return holders.map(({ pid }) => (pid === process.pid ? 'this process' : pid));
  }
}

@Module({ imports: [ZookeeperLockModule.forRoot({ connect: process.env.ZOOKEEPER })], providers: [Stock] })
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error', 'warn'] });
const stock = app.get(Stock);
console.log(JSON.stringify({ during: await stock.holdersUnderLock(), after: await stock.holders() }));
await app.close();
