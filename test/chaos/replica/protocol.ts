import type { ZookeeperLockModuleOptions } from 'nestjs-zookeeper-lock';
import type { Values } from '../counter-store';

/** What a replica may ask of the process that runs the suite. */
export interface Harness {
  read(name: string, token: string): Values;
  write(name: string, token: string, values: Values): void;
  setClientPid(pid: number | undefined): void;
}

/** What that process may ask of a replica. */
export interface Controls {
  boot(options: ZookeeperLockModuleOptions): Promise<void>;
  work(seed: string): void;
  status(): Promise<{ grants: Record<string, number>; isLingering: boolean }>;
  linger(title?: string): void;
  block(duration: number): void;
  rest(): Promise<void>;
  /** Closes the application. The process must then end by itself. */
  close(): Promise<void>;
}
