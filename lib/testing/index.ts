export { LockTester } from './lock-tester';
export { ZookeeperLockTestingModule } from './zookeeper-lock-testing.module';
