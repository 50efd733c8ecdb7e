import type { Session } from '../zookeeper/session';
import { LockError, LockUnavailableError } from '../errors';
import { type EventStream, logger } from './event-stream';
import { prepareRoot } from '../lock/recipes/root';
import { Locker, SHUTTING_DOWN } from '../lock/locker';
import { Wakeup } from '../zookeeper/wakeup';
import type { Settings } from './settings';
import type { ClientFactory } from '../zookeeper/client';
import { formatHost } from '../zookeeper/connect-string';
import { Connection, type ConnectionState } from '../zookeeper/connection';

/** Starts and stops the connection and the locker, in step with the application. */
export class Runtime {
  /** Set once boot has succeeded. */
  locker?: Locker;
  private readonly stopping = new AbortController();
  private starting?: Promise<Locker>;
  private connection?: Connection;
  private shutdown?: { timeUp: Promise<void>; timer?: NodeJS.Timeout };
  private closing?: Promise<void>;

  constructor(
    readonly settings: Settings,
    private readonly createClient: ClientFactory,
    readonly events: EventStream,
  ) {}

  /** Also on first use, because another module's `onModuleInit` may come before ours. */
  start(): Promise<Locker> {
    return (this.starting ??= this.boot());
  }

  /** Aborts when shutdown begins. */
  get shutdownSignal(): AbortSignal {
    return this.stopping.signal;
  }

  /** What Nest's `onModuleInit` waits for. */
  async init(): Promise<void> {
    await this.start();
  }

  /** Puts a question to ZooKeeper that needs no lock. Any failure becomes a `LockError`. */
  async ask<T>(name: string | undefined, question: (session: Session) => Promise<T>): Promise<T> {
    const { session } = (await this.start()).connection;
    if (!session.isReachable) throw new LockUnavailableError(name, 'no connection to ZooKeeper', session.detail);
    try {
      return await question(session);
    } catch (error) {
      throw error instanceof LockError ? error : new LockUnavailableError(name, 'ZooKeeper refused a request', error);
    }
  }

  /** Leaders step down, and the time for holders starts to run. Locks are still granted. */
  beginShutdown(): Promise<void> {
    if (!this.shutdown) {
      const { shutdownTimeout } = this.settings;
      let timer: NodeJS.Timeout | undefined;
      const timeUp = new Promise<void>((resolve) => {
        if (shutdownTimeout < Infinity) timer = setTimeout(resolve, shutdownTimeout);
      });
      // By a timer of its own: between our hooks, the HTTP server waits for requests that may be waiting for us.
      this.shutdown = { timer, timeUp: timeUp.then(() => this.close()) };
      this.stopping.abort();
    }
    return this.shutdown.timeUp;
  }

  /** Waits for those who hold a lock now. Waiting for later ones too would never end under steady traffic. */
  async awaitHolders(): Promise<void> {
    await Promise.race([this.beginShutdown(), this.locker?.awaitHolders()]);
  }

  async finishShutdown(): Promise<void> {
    this.locker?.refuse('new work');
    while (this.locker?.heldCount && !this.closing) await this.awaitHolders();
    await this.close();
  }

  /** Closes at once: holders are told, and waiters rejected. */
  close(): Promise<void> {
    return (this.closing ??= (async () => {
      void this.beginShutdown();
      clearTimeout(this.shutdown?.timer);
      this.locker?.refuse('everyone');
      await this.connection?.close(SHUTTING_DOWN);
      this.events.complete();
    })());
  }

  private async boot(): Promise<Locker> {
    if (this.closing) throw new LockUnavailableError(undefined, SHUTTING_DOWN);
    const { hosts, chroot, rootPath, connectTimeout } = this.settings;
    const onState = (state: ConnectionState, detail: string): void => {
      // A boot that fails says why in its error.
      if (this.locker || state === 'connected') this.events.emit({ type: 'connection', state, detail });
    };
    const connection = new Connection(this.createClient, this.settings, onState, (message) => logger.warn(message));
    this.connection = connection;
    const { session } = connection;
    const done = new Wakeup();
    let outcome: 'ready' | Error | undefined;
    void prepareRoot(session, chroot + rootPath)
      .then(
        () => (outcome = 'ready'),
        (error: Error) => (outcome = session.ended ? new Error(session.detail) : error),
      )
      .then(done.ring);
    await done.sleep(connectTimeout);
    if (outcome === 'ready' && !this.closing) return (this.locker = new Locker(connection, this.events));

    const failure =
      outcome instanceof Error ? outcome.message : `no server answered within ${connectTimeout} ms (${session.detail})`;
    const error = new LockUnavailableError(undefined, `ZooKeeper at ${hosts.map(formatHost).join(', ')}: ${failure}`);
    await this.close();
    throw error;
  }
}
