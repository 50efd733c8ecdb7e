import { Controller, Get, Injectable, Module, Param } from '@nestjs/common';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { currentLock, DistributedLock, ZookeeperLockModule } from 'nestjs-zookeeper-lock';
import { ZookeeperLockTelemetryModule } from 'nestjs-zookeeper-lock/opentelemetry';
import { ZookeeperLockHealthIndicator } from 'nestjs-zookeeper-lock/terminus';

@Controller()
export class AppController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly zookeeper: ZookeeperLockHealthIndicator,
  ) {}

  @Get('orders/:id')
  @DistributedLock((id: string) => `order:${id}`, { waitTimeout: 0 })
  async pay(@Param('id') _id: string) {
    await currentLock().assertHeld();
    return { lock: currentLock().name };
  }

  @Get('health')
  check() {
    return this.health.check([() => this.zookeeper.isHealthy()]);
  }
}

@Injectable()
export class Reports {
  runs = 0;

  @Cron('* * * * * *', { name: 'reports' })
  @DistributedLock('reports')
  async write() {
    this.runs++;
  }
}

@Module({
  imports: [
    ScheduleModule.forRoot(),
    TerminusModule,
    ZookeeperLockModule.forRoot({ connect: process.env.ZOOKEEPER }),
    ZookeeperLockTelemetryModule,
  ],
  controllers: [AppController],
  providers: [Reports, ZookeeperLockHealthIndicator],
})
export class AppModule {}
