import type { DynamicModule } from '@nestjs/common';
import { ZookeeperLockModule } from 'nestjs-zookeeper-lock';

/** The module as our workers and probes configure it. */
export function lockModule(connect: string): DynamicModule {
  return ZookeeperLockModule.forRoot({ connect });
}
