import type { FactoryProvider, ModuleMetadata, Type } from '@nestjs/common';

/** A number, or its text as it comes from an environment variable. */
export type Numeric = number | string;

/** Milliseconds, or a text such as `'500 ms'`, `'30s'`, `'10m'` or `'2h'`. */
export type Duration = number | string;

/** Options that the module sets and each call may override. */
export interface SharedOptions {
  /** Parent of the lock nodes; created when missing. Default `/locks`. */
  rootPath?: string;
  /** How long a caller waits. `0` tries once, and `Infinity` never gives up. Default 30 000. */
  waitTimeout?: Duration;
  /** Also retry the create at this interval. By default a waiter sends nothing until the node goes. */
  retryInterval?: Duration;
  /**
   * How long a caller may hold the lock. Then its signal aborts, the lock is freed and the call rejects with
   * `LockLostError`, though the handler may still be running. No limit by default. `lead` ignores the module's value.
   */
  holdTimeout?: Duration;
}

/** The options of `ZookeeperLockModule.forRoot`. */
export interface ZookeeperLockModuleOptions extends SharedOptions {
  /** `host[:port],…[/chroot]`, or an array of hosts. Default `127.0.0.1:2181`. */
  connect?: string | readonly string[];
  /** Requested from the server; all deadlines follow the negotiated value. Default 10 000. */
  sessionTimeout?: Duration;
  /** Boot fails if ZooKeeper cannot be reached within this time. Default 15 000. */
  connectTimeout?: Duration;
  /** Boot does not wait for ZooKeeper. The first lock call or health check connects. Default `false`. */
  lazyConnect?: boolean | string;
  /** An application that is unresponsive for this long loses its locks. Default 60 000. */
  stallTimeout?: Duration;
  /** How long shutdown waits for holders. Default 20 000. */
  shutdownTimeout?: Duration;
  /** Digest credentials. A root that is open to all is then restricted to them; any other ACL is kept. */
  auth?: { username: string; password: string };
  /** Connects over TLS only. `true` trusts Node's certificate authorities. Default `false`. */
  tls?: boolean | string | ZookeeperTlsOptions;
}

/** The `tls` option. Certificates and keys are the content of PEM files, not their paths. */
export interface ZookeeperTlsOptions {
  /** The authorities to trust, in place of Node's. */
  ca?: string | Uint8Array | readonly (string | Uint8Array)[];
  /** Our certificate and its chain, for mutual TLS. */
  cert?: string | Uint8Array;
  /** The key of `cert`. */
  key?: string | Uint8Array;
  /** A PKCS#12 file, in place of `cert` and `key`. */
  pfx?: Uint8Array;
  /** Of `key` or `pfx`. */
  passphrase?: string;
  /** The name that each server's certificate must have. Default: that server's name in `connect`. */
  servername?: string;
}

/** A provider that `useClass` or `useExisting` names. */
export interface ZookeeperLockOptionsFactory {
  /** Called once, while the application is created. */
  createZookeeperLockOptions(): ZookeeperLockModuleOptions | Promise<ZookeeperLockModuleOptions>;
}

/** The options of `ZookeeperLockModule.forRootAsync`. Give one of `useFactory`, `useClass` and `useExisting`. */
export interface ZookeeperLockModuleAsyncOptions
  extends
    Pick<ModuleMetadata, 'imports'>,
    Partial<Pick<FactoryProvider<ZookeeperLockModuleOptions>, 'useFactory' | 'inject'>> {
  /** A class for the module to instantiate. */
  useClass?: Type<ZookeeperLockOptionsFactory>;
  /** A provider that one of the `imports`, or a global module, exports. */
  useExisting?: Type<ZookeeperLockOptionsFactory> | string | symbol;
}

/** Options of a single call, through the service or the decorator. */
export interface CallOptions extends SharedOptions {
  /** This call may enter a lock that an enclosing call holds. */
  reentrant?: boolean;
  /** Strict arrival order across processes. */
  fair?: boolean;
  /** A reader: runs beside other readers, never beside an exclusive holder. */
  shared?: boolean;
  /** A semaphore: at most this many holders. */
  permits?: Numeric;
}

/** The options of `acquire`, `tryAcquire` and `withLock`. */
export interface LockOptions extends CallOptions {
  /** Cancels the wait, which then rejects with the signal's reason. It has no effect once the lock is held. */
  signal?: AbortSignal;
}

/** The options of `ZookeeperLockService.oncePerTick`. */
export interface JobOptions extends SharedOptions, Pick<CallOptions, 'fair'> {
  /** Runs the latest tick that no replica ran, once, as soon as one can. */
  catchUp?: boolean;
  /** Repeats a run whose replica died, lost the lock or was shut down under it. At most three attempts in all. */
  rerunIfInterrupted?: boolean;
}

/** Gets a locked method's object and arguments. `undefined` means that nothing cancels this call's wait. */
// oxlint-disable-next-line typescript/no-explicit-any -- so that the function needs no annotations
export type SignalFunction = (this: any, ...args: any[]) => AbortSignal | undefined;

/** The options of `@DistributedLock`. */
export interface DistributedLockOptions extends CallOptions, JobOptions {
  /** `false` leaves the lock where it is written among wrapping decorators. By default it encloses them all. */
  outermost?: boolean;
  /** One replica runs each tick and the others skip it. On by default for `@Cron` and `@Interval` methods. */
  oncePerTick?: boolean;
  /** Finds the signal that cancels the wait, such as one that aborts when the client hangs up. */
  signal?: SignalFunction;
}
