import { type INestApplicationContext, Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ZookeeperLockModule, type ZookeeperLockModuleOptions, ZookeeperLockService } from 'nestjs-zookeeper-lock';

export interface Application {
  context: INestApplicationContext;
  locks: ZookeeperLockService;
  close: () => Promise<void>;
}

/** Boots a Nest application that uses the built package. */
export async function startApplication(
  options: ZookeeperLockModuleOptions,
  { imports = [], providers }: ModuleMetadata = {},
): Promise<Application> {
  @Module({ imports: [ZookeeperLockModule.forRoot(options), ...imports], providers })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  return { context: app, locks: app.get(ZookeeperLockService), close: () => app.close() };
}
