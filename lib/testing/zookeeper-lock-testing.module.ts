import { Global, Module } from '@nestjs/common';
import { FirstToStopModule } from '../nest/first-to-stop.module';
import { WIRING } from '../nest/wiring';
import { MODULE_OPTIONS, TESTING_SERVICE } from '../nest/tokens';
import type { ZookeeperLockModuleOptions } from '../zookeeper-lock.options';
import { ZookeeperLockService } from '../zookeeper-lock.service';
import { LockTester } from './lock-tester';

/**
 * Runs the real lock logic on a tree in memory, with no socket, process or native addon. Add it to the `imports` of a
 * testing module. If that also imports `ZookeeperLockModule.forRoot()`, it takes over and keeps the options.
 */
@Global()
@Module({
  imports: [FirstToStopModule],
  providers: [
    {
      provide: LockTester,
      inject: [{ token: MODULE_OPTIONS, optional: true }],
      useFactory: (options?: ZookeeperLockModuleOptions) => new LockTester(options),
    },
    { provide: TESTING_SERVICE, inject: [LockTester], useFactory: (tester: LockTester) => tester.service },
    { provide: ZookeeperLockService, useExisting: TESTING_SERVICE },
    ...WIRING,
  ],
  exports: [LockTester, TESTING_SERVICE, ZookeeperLockService],
})
export class ZookeeperLockTestingModule {}
