import { Logger } from '@nestjs/common';
import { LockError, type LockErrorCode } from '../errors';
import { toCall } from '../runtime/settings';
import { ChildClient } from '../zookeeper/child-client';
import { ZookeeperLockService } from '../zookeeper-lock.service';
import type { Invocation } from './arguments';
import { ExitStatus } from './exit';
import { tell } from './output';

const STATUS_OF: Record<LockErrorCode, ExitStatus> = {
  INVALID_LOCK_NAME: ExitStatus.Usage,
  LOCK_UNAVAILABLE: ExitStatus.Unreachable,
  LOCK_TIMEOUT: ExitStatus.Busy,
  LOCK_LOST: ExitStatus.Lost,
};

/** It has not connected yet. */
export function createService({ action, name, moduleOptions, lockOptions }: Invocation): ZookeeperLockService {
  // Nest's own logger writes to stdout. What it would log as an error, we report as the outcome.
  Logger.overrideLogger({ log() {}, error() {}, warn: (message) => tell(String(message)) });
  const service = new ZookeeperLockService(moduleOptions, (...args) => new ChildClient(...args));
  // Now, or a typing mistake would show only once ZooKeeper has answered.
  toCall(service.runtime.settings, action === 'list' || action === 'jobs' ? 'any' : name, lockOptions);
  return service;
}

export function reportFailure(error: unknown): ExitStatus {
  if (error instanceof LockError) {
    tell(error.detail);
    return STATUS_OF[error.code];
  }
  const asFlag = (_: string, option: string): string => `--${option.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
  tell((error as Error).message.replace(/(?<=^Invalid )lock option (\w+)/, asFlag));
  return error instanceof TypeError ? ExitStatus.Usage : ExitStatus.Failed;
}
