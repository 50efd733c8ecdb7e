import { Module } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { TerminusModule } from '@nestjs/terminus';
import { ZookeeperLockModule } from 'nestjs-zookeeper-lock';
import { ZookeeperLockHealthIndicator } from 'nestjs-zookeeper-lock/terminus';
import { ReportsController } from './reports/reports.controller';
import { ReportsService } from './reports/reports.service';
import { StatusController } from './status/status.controller';
import { StockController } from './stock/stock.controller';
import { StockService } from './stock/stock.service';
import { StockStore } from './stock/stock.store';
import { WorkController } from './work/work.controller';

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
    { provide: StockStore, useValue: new StockStore(process.env.STOCK_FILE ?? '.cache/stock.jsonl') },
    ZookeeperLockHealthIndicator,
  ],
})
export class AppModule {}
