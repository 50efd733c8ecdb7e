import { LockError, LockUnavailableError } from '../errors';
import { Locker, SHUTTING_DOWN } from '../lock/locker';
import { checkEphemerals, prepareRoot } from '../lock/recipes/root';
import { type ClientFactory, Code, expectOk } from '../zookeeper/client';
import { formatHost } from '../zookeeper/connect-string';
import { Connection, type ConnectionState } from '../zookeeper/connection';
import { NoAnswerError, NOT_ANSWERING, type Session } from '../zookeeper/session';
import { Wakeup } from '../zookeeper/wakeup';
import { type EventStream, logger } from './event-stream';
import { LazyLocker, NOT_CONNECTED, UNUSABLE } from './lazy-locker';
import type { Settings } from './settings';

/** The phase only moves forward. */
enum Phase {
  Running,
  /** Health is down, leaders step down and ticks stop waiting. */
  Announced,
  /** `shutdownTimeout` runs. Locks are still granted, as the application's servers are still open. */
  Draining,
  /** Only running handlers get further locks. */
  Finishing,
  Closed,
}

/** What a new session must do before it may be used. */
type Preparation = (session: Session) => Promise<void>;

/** Starts and stops the connection and the locker, in step with the application. */
export class Runtime {
  /** Set once `start` has succeeded. */
  locker?: Locker;
  private phase = Phase.Running;
  private readonly announcement = new AbortController();
  private starting?: Promise<Locker>;
  private connection?: Connection;
  /** Why the first connection could not be used, with its hosts. */
  private firstFailure?: string;
  private shutdownTimer?: NodeJS.Timeout;
  private markClosed!: () => void;
  private readonly closed = new Promise<void>((resolve) => (this.markClosed = resolve));

  constructor(
    readonly settings: Settings,
    private readonly createClient: ClientFactory,
    readonly events: EventStream,
  ) {}

  /** Aborts when shutdown begins. */
  get shutdownSignal(): AbortSignal {
    return this.announcement.signal;
  }

  /** What Nest's `onModuleInit` waits for. With `lazyConnect` it starts nothing, so nothing keeps a script alive. */
  async init(): Promise<void> {
    if (this.settings.lazyConnect) return;
    try {
      if (!this.firstFailure) await this.start();
    } catch (error) {
      if (!this.firstFailure) throw error;
    }
    if (!this.firstFailure) return;
    await this.close();
    // With the hosts in its message: this error ends the boot, and goes to no client.
    throw new LockUnavailableError(undefined, this.firstFailure);
  }

  /**
   * Also on first use, because another module's `onModuleInit` may come before ours, and a module that is loaded lazily
   * has none. With `lazyConnect` it resolves at once, and each call waits for the connection by itself.
   */
  start(): Promise<Locker> {
    return (this.starting ??= this.boot(async (session) => {
      await Promise.all([prepareRoot(session, this.root), checkEphemerals(session, this.root)]);
    }));
  }

  /** In place of `start`, for questions alone: it creates no root and changes no ACL. */
  startForReading(): Promise<Locker> {
    return (this.starting ??= this.boot(async (session) => {
      expectOk(await session.persist(['get', this.root, false]), this.root, Code.NoNode);
    }));
  }

  /** Puts a question to ZooKeeper that needs no lock. Any failure becomes a `LockError`. */
  async ask<T>(name: string | undefined, question: (session: Session) => Promise<T>): Promise<T> {
    const locker = await this.start();
    if (locker instanceof LazyLocker) await locker.untilReady(name, this.settings.waitTimeout);
    const { session } = locker.connection;
    if (!session.isReachable) throw new LockUnavailableError(name, NOT_CONNECTED, session.detail);
    try {
      return await question(session);
    } catch (error) {
      if (error instanceof LockError) throw error;
      if (error instanceof NoAnswerError) throw new LockUnavailableError(name, NOT_ANSWERING, session.detail);
      throw new LockUnavailableError(name, 'ZooKeeper refused a request', error);
    }
  }

  /** Why no lock could be granted now, if so. The text goes into an HTTP body, so it names no host or path. */
  async findProblem(): Promise<string | undefined> {
    if (this.phase !== Phase.Running) return SHUTTING_DOWN;
    // A pod that is not ready gets no request, so no lock call would ever connect it.
    const locker = this.isLazy ? await this.start() : this.locker;
    if (locker?.refusal) return locker.refusal;
    const session = locker?.connection.session;
    if (!session?.isReachable) return NOT_CONNECTED;
    // A write that changes nothing, and is checked against the root's ACL as a lock's create is.
    const reply = await session.whileAnswering(session.send(['delete', `${this.root}/.probe`]));
    if (reply?.code === Code.NoAuth) return 'ZooKeeper refuses our credentials';
    if (reply?.code !== Code.NoNode && reply?.code !== Code.Ok) return NOT_ANSWERING;
    return locker instanceof LazyLocker && locker.isConnecting ? NOT_CONNECTED : undefined;
  }

  /** Makes this process lose the lock, as an outage would. Returns whether it held it. */
  forfeit(root: string, name: string, reason: string): boolean {
    return this.locker?.forfeit(root, name, reason) ?? false;
  }

  announceShutdown(): void {
    this.advanceTo(Phase.Announced);
  }

  beginShutdown(): void {
    const { shutdownTimeout } = this.settings;
    if (!this.advanceTo(Phase.Draining) || shutdownTimeout === Infinity) return;
    // By a timer of its own: between our hooks, the HTTP server waits for requests that may be waiting for us.
    this.shutdownTimer = setTimeout(() => void this.close(), shutdownTimeout);
  }

  /** Waits for those who hold a lock now. Waiting for later ones too would never end under steady traffic. */
  async awaitHolders(): Promise<void> {
    this.beginShutdown();
    await Promise.race([this.closed, this.locker?.awaitHolders()]);
  }

  /** Rejects waiters, waits for the last holders, and closes. */
  async finishShutdown(): Promise<void> {
    this.beginShutdown();
    if (this.advanceTo(Phase.Finishing)) this.locker?.refuse('new work');
    while (this.locker?.heldCount && this.phase !== Phase.Closed) await this.awaitHolders();
    await Promise.race([this.closed, this.locker?.tidyUp()]);
    await this.close();
  }

  /** Closes at once: holders are told, and waiters rejected. */
  async close(): Promise<void> {
    if (!this.advanceTo(Phase.Closed)) return this.closed;
    clearTimeout(this.shutdownTimer);
    this.locker?.refuse('everyone');
    await this.connection?.close(SHUTTING_DOWN);
    this.events.complete();
    this.markClosed();
  }

  /** A module that is loaded lazily has no boot to fail. One outage would otherwise end all its locking for good. */
  private get isLazy(): boolean {
    return this.settings.lazyConnect || this.firstFailure !== undefined;
  }

  private get root(): string {
    return this.settings.chroot + this.settings.rootPath;
  }

  /** Returns false if that phase has begun already. */
  private advanceTo(phase: Phase): boolean {
    if (this.phase >= phase) return false;
    this.phase = phase;
    this.announcement.abort();
    return true;
  }

  private async boot(prepare: Preparation): Promise<Locker> {
    // If `locker` were set in this tick, a second call would overtake the first, which waits for our promise.
    await Promise.resolve();
    if (this.phase >= Phase.Finishing) throw new LockUnavailableError(undefined, SHUTTING_DOWN);
    const onState = (state: ConnectionState, detail: string): void => {
      // A boot that fails says why in its error.
      if (this.locker || state === 'connected') this.events.emit({ type: 'connection', state, detail });
    };
    const connection = new Connection(this.createClient, this.settings, onState, (message) => logger.warn(message));
    this.connection = connection;
    const prepareOrExplain: Preparation = (session) =>
      session
        .untilAdmitted()
        .then(() => prepare(session))
        .catch((error: unknown) => Promise.reject(session.ended ? new Error(session.detail) : error));
    if (this.isLazy) return (this.locker = new LazyLocker(connection, this.events, prepareOrExplain));

    const failure = await this.prepareInTime(connection.session, prepareOrExplain);
    if (this.phase >= Phase.Finishing) throw new LockUnavailableError(undefined, SHUTTING_DOWN);
    if (failure === undefined) return (this.locker = new Locker(connection, this.events));
    await connection.close(failure);
    this.firstFailure = `ZooKeeper at ${this.settings.hosts.map(formatHost).join(', ')}: ${failure}`;
    this.starting = undefined;
    throw new LockUnavailableError(undefined, UNUSABLE, this.firstFailure);
  }

  /** Resolves with what went wrong, if anything. */
  private async prepareInTime(session: Session, prepare: Preparation): Promise<string | undefined> {
    const { connectTimeout } = this.settings;
    const done = new Wakeup();
    const outcome = prepare(session).then(
      () => undefined,
      (error: Error) => error.message,
    );
    void outcome.then(done.ring);
    const timeUp = done.sleep(connectTimeout);
    return Promise.race([
      outcome,
      timeUp.then(() => `no server answered within ${connectTimeout} ms (${session.detail})`),
    ]);
  }
}
