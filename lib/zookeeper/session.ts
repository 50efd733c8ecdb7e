import { setTimeout as delay } from 'node:timers/promises';
import {
  type Change,
  type Client,
  type ClientFactory,
  type ClientListener,
  type ClientSettings,
  Code,
  expectOk,
  HEARTBEAT,
  isHarmless,
  isInconclusive,
  type Reply,
  type Request,
} from './client';
import { Lease } from './lease';

const SILENCE_CHECK_INTERVAL = 250;
const SILENT_CHECKS_ALLOWED = 4;
const CHECKS_ALLOWED = 40;
const FIRST_RETRY_PAUSE = 20;
const MAX_RETRY_PAUSE = 500;

export const NOT_ANSWERING = 'ZooKeeper is not answering';

export class NoAnswerError extends Error {
  constructor(session: Session) {
    super(`${NOT_ANSWERING}: ${session.detail}`);
  }
}

/** One ZooKeeper session as the lock sees it. Once ended, it stays ended, so no request reaches a later session. */
export class Session implements ClientListener {
  readonly lease = new Lease((reason) => this.report(reason));
  readonly hasPassword: boolean;
  /** It has a password or a client certificate, which an ACL could name. */
  readonly hasAuth: boolean;
  /** The latest word on the connection, for logs and errors. */
  detail = 'not connected yet';
  private phase: 'disconnected' | 'connected' | 'ended' = 'disconnected';
  private replies = 0;
  private readonly client: Client;
  private side?: Session;
  private readonly watchers = new Map<string, Set<(change: Change) => void>>();
  private awaitingConnection: (() => void)[] = [];
  private readonly awaitingAdmission: { resolve(): void; reject(error: Error): void }[] = [];

  constructor(
    private readonly createClient: ClientFactory,
    private readonly settings: ClientSettings,
    private readonly onChange: () => void,
    readonly warn: (message: string) => void,
  ) {
    const tls = settings.tls?.();
    this.hasPassword = settings.credentials !== undefined;
    this.hasAuth = this.hasPassword || Boolean(tls?.cert ?? tls?.pfx);
    this.client = createClient(settings, this);
  }

  get ended(): boolean {
    return this.phase === 'ended';
  }

  get isReachable(): boolean {
    return this.phase === 'connected' && !this.lease.lapsed;
  }

  /** Resolves once connected or ended. Rejects as soon as it is certain that no server will have us. */
  untilAdmitted(): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.phase !== 'disconnected') return resolve();
      this.awaitingAdmission.push({ resolve, reject });
    });
  }

  /** Sends the request once, behind all that were sent before it. */
  send(request: Request): Promise<Reply> {
    return this.ended ? Promise.resolve({ code: Code.SessionEnded }) : this.client.send(request);
  }

  /**
   * Sends the request until its outcome is known, however long that takes. It must be safe to repeat.
   *
   * @param mayRepeat Asked just before each repeat. If it says no, the inconclusive reply is returned.
   */
  async persist(request: Request, mayRepeat?: (lastCode: Code) => boolean): Promise<Reply> {
    for (let pause = FIRST_RETRY_PAUSE; ; pause = Math.min(pause * 2, MAX_RETRY_PAUSE)) {
      const reply = await this.send(request);
      if (!isInconclusive(reply.code)) return reply;
      if (this.phase === 'disconnected') await new Promise<void>((resolve) => this.awaitingConnection.push(resolve));
      // Asking an overloaded server again at once, or all at the same moment, would starve its other clients.
      else if (reply.code !== Code.ConnectionLoss) await delay(pause * (0.5 + Math.random()));
      if (mayRepeat && !mayRepeat(reply.code)) return reply;
    }
  }

  /**
   * For those who hold no lock, and cannot wait out an outage. It rides out throttling, and with a request that changes
   * nothing, a quick reconnect too.
   *
   * @throws NoAnswerError if the outcome is not known.
   */
  async ask(request: Request): Promise<Reply> {
    let isWaiting = true;
    const mayRepeat = (lastCode: Code): boolean => isWaiting && (lastCode === Code.Throttled || isHarmless(request));
    const reply = await this.whileAnswering(this.persist(request, mayRepeat));
    isWaiting = false;
    if (reply && !isInconclusive(reply.code) && reply.code !== Code.SessionEnded) return reply;
    throw new NoAnswerError(this);
  }

  /** Before reads that must be current, which could otherwise come from a server that lags. */
  async syncWithQuorum(): Promise<void> {
    expectOk(await this.ask(HEARTBEAT), HEARTBEAT[1], Code.NoNode);
  }

  /** Calls back once when the node may have changed. Call it before the `get` that sets the watch on the server. */
  watch(path: string, watcher: (change: Change) => void): void {
    const watchers = this.watchers.get(path);
    if (watchers) watchers.add(watcher);
    else this.watchers.set(path, new Set([watcher]));
  }

  unwatch(path: string, watcher: (change: Change) => void): void {
    const watchers = this.watchers.get(path);
    if (watchers?.delete(watcher) && watchers.size === 0) this.watchers.delete(path);
  }

  /**
   * Calls back when ZooKeeper has answered nothing for a second, and after ten at the latest. A busy server, or a
   * blocked event loop of our own, does not count as silence. Returns a function that cancels.
   */
  onSilence(giveUp: () => void): () => void {
    let replies = this.replies;
    let silentChecks = 0;
    let checks = 0;
    const timer = setInterval(() => {
      // While a side session is at work, we may have asked nothing.
      const isSilent = replies === this.replies && (this.side?.ended ?? true);
      silentChecks = isSilent ? silentChecks + 1 : 0;
      replies = this.replies;
      if (this.isReachable && silentChecks < SILENT_CHECKS_ALLOWED && ++checks < CHECKS_ALLOWED) return;
      clearInterval(timer);
      giveUp();
    }, SILENCE_CHECK_INTERVAL);
    return () => clearInterval(timer);
  }

  /** Waits for the work while ZooKeeper is answering. Resolves with `undefined` if it stops. */
  whileAnswering<T>(work: Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const cancel = this.onSilence(() => resolve(undefined));
      work.then(
        (result) => {
          cancel();
          resolve(result);
        },
        (error) => {
          cancel();
          reject(error);
        },
      );
    });
  }

  /** Another session with the same settings. It is closed with this one, or when the next is opened. */
  openSideSession(): Session {
    void this.side?.close('replaced');
    return (this.side = new Session(this.createClient, { ...this.settings, isSideSession: true }, () => {}, this.warn));
  }

  async close(reason: string): Promise<void> {
    this.onEnded(reason);
    await Promise.all([this.client.close(), this.side?.close(reason)]);
  }

  onReply(): void {
    this.replies++;
  }

  onConnected(detail: string): void {
    if (this.ended) return;
    this.phase = 'connected';
    this.report(detail);
    this.wakeAll();
  }

  onDisconnected(reason: string): void {
    if (this.ended) return;
    this.phase = 'disconnected';
    this.report(reason);
  }

  onRefused(reason: string): void {
    for (const waiter of this.awaitingAdmission.splice(0)) waiter.reject(new Error(reason));
  }

  onLease(until: number): void {
    this.lease.extend(until);
  }

  onLapse(reason: string): void {
    this.lease.lapse(reason);
  }

  onWatch(path: string, change: Change): void {
    const watchers = this.watchers.get(path);
    this.watchers.delete(path);
    for (const watcher of watchers ?? []) watcher(change);
  }

  onEnded(reason: string): void {
    if (this.ended) return;
    this.phase = 'ended';
    this.lease.lapse(reason);
    this.wakeAll();
  }

  private report(detail = this.detail): void {
    this.detail = detail;
    this.onChange();
  }

  private wakeAll(): void {
    for (const waiter of this.awaitingAdmission.splice(0)) waiter.resolve();
    for (const resolve of this.awaitingConnection.splice(0)) resolve();
    for (const path of Array.from(this.watchers.keys())) this.onWatch(path, 'unknown');
  }
}
