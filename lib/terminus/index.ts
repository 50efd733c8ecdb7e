export { ZookeeperLockHealthIndicator } from './zookeeper-lock.health';
