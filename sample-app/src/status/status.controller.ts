import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, type HealthCheckResult } from '@nestjs/terminus';
import { ZookeeperLockService, type LockInfo } from 'nestjs-zookeeper-lock';
import { ZookeeperLockHealthIndicator } from 'nestjs-zookeeper-lock/terminus';

@Controller()
export class StatusController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly indicator: ZookeeperLockHealthIndicator,
    private readonly locks: ZookeeperLockService,
  ) {}

  @Get('health')
  @HealthCheck()
  check(): Promise<HealthCheckResult> {
    return this.health.check([() => this.indicator.isHealthy('locks')]);
  }

  // This shows lock names, hosts and pids: put it behind a guard in a real application.
  @Get('locks')
  list(): Promise<LockInfo[]> {
    return this.locks.list();
  }
}
