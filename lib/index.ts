export { type AsyncMethodDecorator, DistributedLock } from './distributed-lock.decorator';
export {
  InvalidLockNameError,
  LockError,
  type LockErrorCode,
  LockLostError,
  LockTimeoutError,
  LockUnavailableError,
} from './errors';
export { currentLock } from './lock/context';
export type { LockEvent } from './runtime/event-stream';
export type { LockInfo, Participant } from './lock/admin/inspection';
export type { Lock } from './lock/lock';
export { type LockName, lockName } from './lock/format/names';
export type { JobEvent, SkipCause } from './jobs/events';
export type { JobInfo, JobRun } from './jobs/job-list';
export type { Leadership } from './jobs/leader';
export { ZookeeperLockModule } from './zookeeper-lock.module';
export type {
  DistributedLockOptions,
  JobOptions,
  LockOptions,
  ZookeeperLockModuleAsyncOptions,
  ZookeeperLockModuleOptions,
  ZookeeperLockOptionsFactory,
  ZookeeperTlsOptions,
} from './zookeeper-lock.options';
export { ZookeeperLockService } from './zookeeper-lock.service';
