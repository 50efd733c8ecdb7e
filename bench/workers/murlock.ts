import type { DynamicModule, Type } from '@nestjs/common';
import { LEASE } from '../job';
import { requirePeer } from '../peers/require-peer';
import type { Section } from './callers';
import { serve } from './serve';

// murlock brings a copy of Nest with it.
const { NestFactory } = requirePeer('@nestjs/core') as typeof import('@nestjs/core');
const { MurLockModule, MurLockService } = requirePeer('murlock') as {
  MurLockModule: { forRoot(options: object): DynamicModule };
  MurLockService: Type<{ runWithLock(key: string, lease: number, section: Section): Promise<void> }>;
};

// As often as redis-semaphore retries. The 1,000 ms of murlock's README would leave the lock idle.
const RETRY_INTERVAL = 10;

void serve(async (url) => {
  const options = { redisOptions: { url }, blocking: true, wait: RETRY_INTERVAL, maxAttempts: 1, logLevel: 'error' };
  const app = await NestFactory.createApplicationContext(MurLockModule.forRoot(options), { logger: false });
  const locks = app.get(MurLockService);
  return () => (name, section) => locks.runWithLock(name as string, LEASE, section);
});
