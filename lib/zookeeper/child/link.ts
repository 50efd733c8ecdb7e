import { type Change, Code, describeCode, HEARTBEAT, isInconclusive, type Reply, type Request } from '../client';
import { leaseNow } from '../clock';
import { type Addon, Handle } from './handle';
import { LeaseProof } from './lease-proof';
import type { SessionKey, StartMessage } from './messages';
import { SendWindow } from './send-window';

/** Four intervals just outlast the ping interval of `LeaseProof`, which leaves half a session timeout of lease in hand. */
const HEARTBEATS_PER_TIMEOUT = 15;
const MAX_SILENT_INTERVALS = 5;
const HURRIED_HEARTBEAT_DELAY = 20;
const MAX_HANDSHAKE_TIME = 2000;

export const NO_HANDSHAKE = 'no answer. Perhaps a firewall drops the packets';

/** Only heartbeats go out while `confirming`: a new handle would accept reads from a server that lags. */
export type LinkPhase = 'dialling' | 'confirming' | 'connected' | 'broken';

export interface LinkListener {
  /** An earlier lease must not outlast `maxLease`: this server may have shortened the session timeout. */
  onHandshake(key: SessionKey, maxLease: number): void;
  onConnected(key: SessionKey): void;
  onLease(until: number): void;
  onWatch(path: string, change: Change): void;
  onExpired(): void;
  /** @param code Of the reply that broke it, if one did. */
  onBroken(reason: string, lastPhase: LinkPhase, code?: Code): void;
}

/** One connection to one server, with its heartbeats. Once broken, it stays broken. */
export class Link {
  private phase: LinkPhase = 'dialling';
  private readonly handle: Handle;
  private readonly dialledAt = leaseNow();
  /** What depends on the session timeout, and so is known only after the handshake. */
  private session?: { key: SessionKey; proof: LeaseProof; window: SendWindow; heartbeatInterval: number };
  private silentIntervals = 0;
  private timer?: NodeJS.Timeout;

  constructor(
    addon: Addon,
    settings: StartMessage,
    private readonly resume: SessionKey | undefined,
    private readonly listener: LinkListener,
  ) {
    this.handle = new Handle(addon, settings, {
      onHandshake: (key) => this.onHandshake(key),
      onWatch: (path, change) => listener.onWatch(path, change),
      onExpired: () => listener.onExpired(),
      onBroken: (reason) => this.break(reason),
    });
  }

  get inFlight(): number {
    return this.session?.window.inFlight ?? 0;
  }

  get isOpen(): boolean {
    return this.phase === 'confirming' || this.phase === 'connected';
  }

  /** @param key What the addon presents, if not the session's own key. */
  open(endpoint: string, key: Partial<SessionKey> | undefined = this.resume): void {
    const patience = Math.min((this.resume?.timeout ?? Infinity) / 3, MAX_HANDSHAKE_TIME);
    this.timer = setTimeout(() => this.break(NO_HANDSHAKE), patience);
    this.handle.open(endpoint, key);
    // The addon reports a refused connection only by failing a request.
    this.sendHeartbeat();
  }

  send(request: Request, done: (reply: Reply) => void): void {
    if (this.phase === 'connected') this.session!.window.send(request, done);
    else done({ code: Code.ConnectionLoss });
  }

  break(reason: string, code?: Code): void {
    if (this.phase === 'broken') return;
    const lastPhase = this.phase;
    this.phase = 'broken';
    clearTimeout(this.timer);
    this.listener.onBroken(reason, lastPhase, code);
    this.session?.window.failBacklog();
  }

  /** Frees a broken link, and fails its requests in flight. */
  abandon(): void {
    this.handle.abandon();
  }

  /** Like `abandon`, but asks the server to end the session. */
  endSession(): void {
    this.handle.close();
  }

  private onHandshake(granted: SessionKey): void {
    if (this.phase !== 'dialling') return;
    this.phase = 'confirming';
    // A new leader goes by the timeout with which the session was opened, even if this server has granted more.
    const key = { ...granted, timeout: Math.min(granted.timeout, this.resume?.timeout ?? Infinity) };
    const heartbeatInterval = key.timeout / HEARTBEATS_PER_TIMEOUT;
    const proof = new LeaseProof(this.dialledAt, key.timeout);
    const window = new SendWindow(key.timeout, (request, done) => this.transmit(request, done));
    this.session = { key, proof, window, heartbeatInterval };
    this.scheduleHeartbeat(heartbeatInterval);
    this.listener.onHandshake(key, proof.until);
  }

  private scheduleHeartbeat(delay: number): void {
    clearTimeout(this.timer);
    if (this.isOpen) this.timer = setTimeout(() => this.onHeartbeatDue(), delay);
  }

  private onHeartbeatDue(): void {
    const { proof, heartbeatInterval } = this.session!;
    // Counting intervals, not time, keeps a pause of our own from looking like the server's silence.
    if (++this.silentIntervals >= MAX_SILENT_INTERVALS) {
      this.break(`no answer for ${Math.round(heartbeatInterval * MAX_SILENT_INTERVALS)} ms`);
    } else if (leaseNow() > proof.until) {
      // A new handshake gives a whole lease at once. Heartbeats would bring it back in pieces, and lose more locks.
      this.break('ZooKeeper did not confirm the session in time');
    } else {
      this.scheduleHeartbeat(heartbeatInterval);
      this.sendHeartbeat();
    }
  }

  private sendHeartbeat(): void {
    const sentAt = leaseNow();
    this.transmit(HEARTBEAT, ({ code }) => this.onHeartbeatReply(code, sentAt));
  }

  private onHeartbeatReply(code: Code, sentAt: number): void {
    if (!this.isOpen) return;
    if (isInconclusive(code)) return this.scheduleHeartbeat(HURRIED_HEARTBEAT_DELAY);
    if (code !== Code.NoNode) return this.break(`the server answered ${describeCode(code)}`, code);
    const { key, proof, window, heartbeatInterval } = this.session!;
    const answeredAt = leaseNow();
    proof.add({ sentAt, answeredAt });
    this.listener.onLease(proof.until);
    if (this.phase === 'confirming') {
      this.phase = 'connected';
      this.listener.onConnected(key);
    } else if (answeredAt - sentAt > heartbeatInterval) {
      // The proof takes three round trips in a row, so slow ones use the lease up.
      window.onSlowServer();
      this.scheduleHeartbeat(HURRIED_HEARTBEAT_DELAY);
    }
  }

  private transmit(request: Request, done: (reply: Reply) => void): void {
    this.handle.send(request, (reply) => {
      this.silentIntervals = 0;
      if (reply.code === Code.ConnectionLoss) this.break('the connection was closed');
      else if (reply.code === Code.SessionEnded) this.listener.onExpired();
      done(reply);
    });
  }
}
