import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ZookeeperLockModule, type ZookeeperLockModuleOptions, ZookeeperLockService } from 'nestjs-zookeeper-lock';

export interface Application {
  locks: ZookeeperLockService;
  close: () => Promise<void>;
}

/** Boots a Nest application that uses the built package. */
export async function startApplication(options: ZookeeperLockModuleOptions): Promise<Application> {
  @Module({ imports: [ZookeeperLockModule.forRoot(options)] })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  return { locks: app.get(ZookeeperLockService), close: () => app.close() };
}
