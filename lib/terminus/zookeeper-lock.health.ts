import { Inject, Injectable, type OnModuleDestroy } from '@nestjs/common';
import { type HealthIndicatorResult, HealthIndicatorService } from '@nestjs/terminus';
import { SHUTTING_DOWN } from '../lock/locker';
import { Code } from '../zookeeper/client';
import { ZookeeperLockService } from '../zookeeper-lock.service';

/** A Terminus indicator that is down whenever a lock could not be granted, and in shutdown. List it in `providers`. */
@Injectable()
export class ZookeeperLockHealthIndicator implements OnModuleDestroy {
  private isShuttingDown = false;

  constructor(
    @Inject(ZookeeperLockService) private readonly locks: ZookeeperLockService,
    @Inject(HealthIndicatorService) private readonly health: HealthIndicatorService,
  ) {}

  /** Makes a round trip through a quorum of servers, and takes about a second at most when there is no answer. */
  async isHealthy<Key extends string = 'zookeeper'>(key = 'zookeeper' as Key): Promise<HealthIndicatorResult<Key>> {
    const message = await this.findProblem();
    const indicator = this.health.check(key);
    return message === undefined ? indicator.up() : indicator.down({ message });
  }

  /** Nest calls this. Locks are refused only once the HTTP server has closed, too late for a probe to see. */
  onModuleDestroy(): void {
    this.isShuttingDown = true;
  }

  /** The text goes into an HTTP body, so it names no host or path. */
  private async findProblem(): Promise<string | undefined> {
    if (this.isShuttingDown) return SHUTTING_DOWN;
    const { locker, settings } = this.locks.runtime;
    if (locker?.refusal) return locker.refusal;
    const session = locker?.connection.session;
    if (!session?.isReachable) return 'not connected to ZooKeeper';
    // A write that changes nothing, and is checked against the root's ACL as a lock's create is.
    const reply = await session.whileAnswering(
      session.send(['delete', `${settings.chroot}${settings.rootPath}/.probe`]),
    );
    if (reply?.code === Code.NoNode || reply?.code === Code.Ok) return undefined;
    return reply?.code === Code.NoAuth ? 'ZooKeeper refuses our credentials' : 'ZooKeeper is not answering';
  }
}
