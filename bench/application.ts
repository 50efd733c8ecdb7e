import type { INestApplicationContext, ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

class BenchModule {}

/** Boots a Nest application that serves no HTTP and logs nothing. */
export function startApplication(metadata: ModuleMetadata): Promise<INestApplicationContext> {
  return NestFactory.createApplicationContext(
    { module: BenchModule, ...metadata },
    { logger: false, abortOnError: false },
  );
}
