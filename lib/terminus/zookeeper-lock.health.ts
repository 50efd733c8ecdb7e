import { Inject, Injectable } from '@nestjs/common';
import { type HealthIndicatorResult, HealthIndicatorService } from '@nestjs/terminus';
import { ZookeeperLockService } from '../zookeeper-lock.service';

/** A Terminus indicator that is down whenever a lock could not be granted, and in shutdown. List it in `providers`. */
@Injectable()
export class ZookeeperLockHealthIndicator {
  constructor(
    @Inject(ZookeeperLockService) private readonly locks: ZookeeperLockService,
    @Inject(HealthIndicatorService) private readonly health: HealthIndicatorService,
  ) {}

  /** Makes a round trip through a quorum of servers, and takes about a second at most when there is no answer. */
  async isHealthy<Key extends string = 'zookeeper'>(key = 'zookeeper' as Key): Promise<HealthIndicatorResult<Key>> {
    const message = await this.locks.runtime.findProblem();
    const indicator = this.health.check(key);
    return message === undefined ? indicator.up() : indicator.down({ message });
  }
}
