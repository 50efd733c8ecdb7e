import { Module } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { TerminusModule } from '@nestjs/terminus';
import { ZookeeperLockModule } from 'nestjs-zookeeper-lock';
import { ZookeeperLockHealthIndicator } from 'nestjs-zookeeper-lock/terminus';
import { Pool } from 'pg';
import { ReportsController } from './reports/reports.controller';
import { ReportsService } from './reports/reports.service';
import { StatusController } from './status/status.controller';
import { StockController } from './stock/stock.controller';
import { StockService } from './stock/stock.service';
import { StockStore } from './stock/stock.store';
import { WorkController } from './work/work.controller';

function createPool(): Pool {
  const connectionString = process.env.DATABASE_URL;
  if (!connectionString) throw new Error('Set DATABASE_URL, as in postgres://user:password@host:5432/database');
  return new Pool({ connectionString });
}

@Module({
  imports: [
    ZookeeperLockModule.forRoot({
      connect: process.env.ZOOKEEPER_CONNECT,
      rootPath: '/mylock',
    }),
    ScheduleModule.forRoot(),
    TerminusModule,
  ],
  controllers: [WorkController, StockController, ReportsController, StatusController],
  providers: [
    ReportsService,
    StockService,
    StockStore,
    { provide: Pool, useFactory: createPool },
    ZookeeperLockHealthIndicator,
  ],
})
export class AppModule {}
