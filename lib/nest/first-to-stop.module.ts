import { Inject, Module, type OnApplicationShutdown, type OnModuleDestroy, Optional } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import type { Runtime } from '../runtime/runtime';
import { ZookeeperLockService } from '../zookeeper-lock.service';

/**
 * Gets each shutdown hook before any other module does. The service cannot: it is in a global module, and those come
 * last, when the application has already closed the pools that locked handlers use.
 */
@Module({})
export class FirstToStopModule implements OnModuleDestroy, OnApplicationShutdown {
  /** Missing where a test has put a mock in the service's place. */
  private readonly runtime?: Runtime;

  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Optional() @Inject(ZookeeperLockService) service?: ZookeeperLockService,
  ) {
    this.runtime = service?.runtime;
    // Nest stops modules in the order of their distance from the root module, and has no option for this.
    for (const module of modules.values()) if (module.metatype === FirstToStopModule) module.distance = -1;
  }

  onModuleDestroy(): void {
    this.runtime?.announceShutdown();
  }

  /** The servers have closed, so no request is turned away by this. */
  async onApplicationShutdown(): Promise<void> {
    await this.runtime?.finishShutdown();
  }
}
