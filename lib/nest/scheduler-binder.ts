import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { checkJobs, markTicks, type ProviderRecord } from './scheduler-bridge';

/** Makes locked `@Cron` and `@Interval` methods run once per tick. */
@Injectable()
export class SchedulerBinder implements OnModuleInit {
  constructor(@Inject(ModulesContainer) private readonly modules: ModulesContainer) {
    markTicks(this.providers);
  }

  onModuleInit(): void {
    checkJobs(this.providers);
  }

  private get providers(): ProviderRecord[] {
    return [...this.modules.values()].flatMap((module) => [
      ...module.providers.values(),
      ...module.controllers.values(),
    ]);
  }
}
