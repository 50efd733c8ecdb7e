import type { ZookeeperLockModuleOptions } from 'nestjs-zookeeper-lock';
import type { Values } from '../counter-store';
import type { Job } from '../jobs';
import type { BurstShape } from './burst';

/** What a replica may ask of the process that runs the suite. */
export interface Harness {
  read(name: string, token: string): Values;
  write(name: string, token: string, values: Values): void;
  setClientPid(pid: number | undefined): void;
}

/** What that process may ask of a replica. */
export interface Controls {
  boot(options: ZookeeperLockModuleOptions, jobs: Job[]): Promise<void>;
  work(seed: string): void;
  /** Handlers begun so far, by routine. */
  grants(): Record<string, number>;
  linger(titles: string[]): void;
  /** The routine whose handler is lingering now. */
  lingeringIn(): string | undefined;
  /** Ends the lingering, once any freeze is in the history. */
  moveOn(): Promise<void>;
  block(duration: number): void;
  burst(shape: BurstShape, duration: number): Promise<void>;
  awaitHeightOfBurst(): Promise<void>;
  /** The due time of each job's last success. */
  lastSuccesses(): Promise<Record<string, number | undefined>>;
  rest(): Promise<void>;
  /** Closes the application. The process must then end by itself. */
  close(): Promise<void>;
}
