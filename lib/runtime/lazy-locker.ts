import { LockUnavailableError } from '../errors';
import { onAbort } from '../lock/abort-listeners';
import { type Call, nameOf } from '../lock/call';
import type { Reporter } from '../lock/events';
import type { Work } from '../lock/handler';
import { Locker, SHUTTING_DOWN } from '../lock/locker';
import { monotonicNow } from '../zookeeper/clock';
import type { Connection } from '../zookeeper/connection';
import type { Session } from '../zookeeper/session';
import { Wakeup } from '../zookeeper/wakeup';
import { logger } from './event-stream';

export const NOT_CONNECTED = 'not connected to ZooKeeper';
export const UNUSABLE = 'ZooKeeper cannot be used';

const RETRY_DELAY = 1000;
const MAX_FIRST_ATTEMPT_TIME = 5000;
const TIME_AFTER_FIRST_NEWS = 750;
const NEWS_CHECK_INTERVAL = 50;

/** Ends one call's wait for the connection: with no argument to let it through, or else with why it fails. */
type Settle = (failure?: { reason: string; cause?: unknown }) => void;

/** For `lazyConnect`: holds calls back until the root is prepared, which an ordinary boot has done before any call. */
export class LazyLocker extends Locker {
  private startup: 'connecting' | 'ready' | 'cancelled' = 'connecting';
  /** Why the root could not be prepared last time. */
  private problem?: string;
  private readonly heldBack = new Set<Settle>();
  private readonly retry = new Wakeup();
  private readonly newsCheck = new Wakeup();
  private readonly firstAttempt: Promise<void>;

  constructor(connection: Connection, reporter: Reporter, prepare: (session: Session) => Promise<void>) {
    super(connection, reporter);
    void this.prepareUntilReady(prepare);
    this.firstAttempt = this.awaitFirstAttempt();
  }

  get isConnecting(): boolean {
    return this.startup === 'connecting';
  }

  protected override get waiterCount(): number {
    return super.waiterCount + this.heldBack.size;
  }

  override refuse(...whom: Parameters<Locker['refuse']>): void {
    super.refuse(...whom);
    if (this.isConnecting) this.endStartup('cancelled', { reason: SHUTTING_DOWN });
  }

  /** Resolves once the root is prepared. */
  untilReady(name: string | undefined, waitTimeout: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (!this.isConnecting) return resolve();
      if (this.refusal) throw new LockUnavailableError(name, this.refusal);
      const leave = (): void => {
        this.heldBack.delete(settle);
        clearTimeout(timer);
        stopListening?.();
      };
      const settle: Settle = (failure) => {
        leave();
        if (failure) reject(new LockUnavailableError(name, failure.reason, failure.cause));
        else resolve();
      };
      const giveUp = (): void =>
        settle({ reason: NOT_CONNECTED, cause: this.problem ?? this.connection.session.detail });
      const timer =
        waitTimeout < Infinity ? setTimeout(() => void this.firstAttempt.then(giveUp), waitTimeout) : undefined;
      const stopListening =
        signal &&
        onAbort(signal, () => {
          leave();
          reject(signal.reason);
        });
      this.heldBack.add(settle);
    });
  }

  protected override whenHeld(call: Call, work: Work<unknown> | undefined): Promise<unknown> {
    return this.isConnecting ? this.holdBack(call, work) : super.whenHeld(call, work);
  }

  private async holdBack(call: Call, work: Work<unknown> | undefined): Promise<unknown> {
    const startedAt = monotonicNow();
    try {
      await this.untilReady(nameOf(call), call.waitTimeout, call.signal);
    } catch (error) {
      this.emitFailure(call, monotonicNow() - startedAt, error);
      throw error;
    }
    const waited = monotonicNow() - startedAt;
    // Not 0, which would mean that the caller chose not to wait.
    const waitTimeout = call.waitTimeout && Math.max(1, Math.ceil(call.waitTimeout - waited));
    return super.whenHeld({ ...call, waitTimeout }, work, waited);
  }

  private async prepareUntilReady(prepare: (session: Session) => Promise<void>): Promise<void> {
    while (this.isConnecting) {
      try {
        await prepare(this.connection.session);
        if (this.isConnecting) this.endStartup('ready');
      } catch (error) {
        if (!this.isConnecting) return;
        const { message } = error as Error;
        if (message !== this.problem) logger.error(`${UNUSABLE}: ${message}`);
        this.problem = message;
        for (const settle of this.heldBack) settle({ reason: UNUSABLE, cause: error });
        await this.retry.sleep(RETRY_DELAY);
      }
    }
  }

  /** No call gives up before this resolves. Or a `tryAcquire` that sets off the connecting would always fail. */
  private async awaitFirstAttempt(): Promise<void> {
    const { session } = this.connection;
    const detailBeforeNews = session.detail;
    const deadline = monotonicNow() + MAX_FIRST_ATTEMPT_TIME;
    const isUnderWay = (): boolean => this.isConnecting && !this.problem && monotonicNow() < deadline;
    while (isUnderWay() && session.detail === detailBeforeNews) await this.newsCheck.sleep(NEWS_CHECK_INTERVAL);
    // The first address may be dead and the second alive.
    if (isUnderWay()) await this.newsCheck.sleep(TIME_AFTER_FIRST_NEWS);
    while (isUnderWay() && session.isReachable) await this.newsCheck.sleep(NEWS_CHECK_INTERVAL);
    if (this.isConnecting && !this.problem) logger.warn(`ZooKeeper has not answered yet: ${session.detail}`);
  }

  private endStartup(outcome: 'ready' | 'cancelled', failure?: Parameters<Settle>[0]): void {
    this.startup = outcome;
    this.retry.ring();
    this.newsCheck.ring();
    for (const settle of this.heldBack) settle(failure);
  }
}
