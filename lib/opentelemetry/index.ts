export { ZookeeperLockTelemetryModule } from './zookeeper-lock-telemetry.module';
