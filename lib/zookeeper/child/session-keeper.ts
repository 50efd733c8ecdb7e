import { setImmediate as nextTurn, setTimeout as delay } from 'node:timers/promises';
import { Code, HEARTBEAT, type Host, type Reply, type Request } from '../client';
import { monotonicNow } from '../clock';
import { formatHost } from '../connect-string';
import { AddressBook } from './address-book';
import { type Addon, Handle } from './handle';
import type { ChildEvent, RequestBatch, SessionKey, StartMessage } from './messages';

// Shares of the negotiated session timeout. The server counts the whole of it from when its leader last heard of us,
// which can be a quarter of it before our last write was sent; the lease ends before the rest is used up.
const LEASE = 2 / 3;
const SILENCE = 1 / 3;
const HEARTBEAT_INTERVAL = 1 / 8;
const CHECK_INTERVAL = 1 / 40;

const MAX_HANDSHAKE_TIME = 2000;
const MAX_PAUSE_BETWEEN_ROUNDS = 250;
/** The lease counts from when a request was sent, so requests must not age in the server's queue. */
const MAX_IN_FLIGHT = 512;

/** Keeps one session alive across connections, and works out how long it is sure to live. */
export class SessionKeeper {
  leaseUntil = 0;
  inFlight = 0;
  private key?: SessionKey;
  private timeout: number;
  private handle?: Handle;
  private phase: 'dialling' | 'confirming' | 'connected' | 'broken' = 'broken';
  private breakConnection: (reason: string) => void = () => {};
  private isClosed = false;
  private lastProgress = 0;
  private lastRenewal = 0;
  private backlog: RequestBatch = [];
  private backlogStart = 0;

  constructor(
    private readonly addon: Addon,
    private readonly settings: StartMessage,
    private readonly emit: (event: ChildEvent) => void,
  ) {
    this.key = settings.resume;
    this.timeout = settings.sessionTimeout;
  }

  async run(): Promise<void> {
    const addressBook = new AddressBook(this.settings.hosts);
    this.checkRegularly();
    for (;;) {
      const addresses = await addressBook.resolve();
      if (addresses.length === 0) this.emit(['disconnected', 'no host name could be resolved']);
      for (const address of addresses) {
        if (this.isClosed) return;
        await this.serve(address);
        // The addon cannot be closed from inside its own callbacks.
        await nextTurn();
        this.handle?.abandon();
      }
      await delay(Math.min(this.timeout * CHECK_INTERVAL, MAX_PAUSE_BETWEEN_ROUNDS));
    }
  }

  submit(batch: RequestBatch): void {
    for (const item of batch) this.backlog.push(item);
    this.sendBacklog();
  }

  close(): void {
    this.isClosed = true;
    this.handle?.close();
  }

  /** Uses one server until the connection to it fails. */
  private serve(address: Host): Promise<void> {
    return new Promise((resolve) => {
      const onBroken = (reason: string): void => {
        if (this.handle !== handle || this.phase === 'broken') return;
        const cause = this.phase === 'dialling' ? 'could not connect' : reason;
        this.phase = 'broken';
        this.emit(['disconnected', `${formatHost(address)}: ${cause}`]);
        this.sendBacklog();
        resolve();
      };
      const handle: Handle = new Handle(this.addon, this.settings, {
        onHandshake: (key, timeout) => {
          [this.key, this.timeout] = [key, timeout];
          if (this.phase === 'dialling') this.phase = 'confirming';
        },
        onWatch: (path, change) => this.emit(['watch', path, change]),
        onExpired: () => this.emit(['ended', 'the session expired']),
        onBroken,
      });
      [this.handle, this.breakConnection, this.phase] = [handle, onBroken, 'dialling'];
      handle.open(`${address.name}:${address.port}`, this.key);
      // Nothing else goes out before this is answered: a new handle would accept reads from a server that lags.
      this.transmit(HEARTBEAT, () => {
        if (this.handle !== handle || this.phase !== 'confirming' || !this.key) return;
        this.phase = 'connected';
        const detail = `${formatHost(address)}, session 0x${this.key.id}, session timeout ${this.timeout} ms`;
        this.emit(['connected', this.key, detail]);
      });
    });
  }

  private sendBacklog(): void {
    while (this.backlogStart < this.backlog.length) {
      if (this.phase === 'connected' && this.inFlight >= MAX_IN_FLIGHT) break;
      const [id, request] = this.backlog[this.backlogStart++]!;
      if (this.phase === 'connected') this.transmit(request, (reply) => this.emit(['reply', id, reply]));
      else this.emit(['reply', id, { code: Code.ConnectionLoss }]);
    }
    if (this.backlogStart * 2 >= this.backlog.length) {
      [this.backlog, this.backlogStart] = [this.backlog.slice(this.backlogStart), 0];
    }
  }

  private transmit(request: Request, done: (reply: Reply) => void): void {
    const { handle, breakConnection } = this;
    const sentAt = monotonicNow();
    const isWrite = request[0] !== 'get' && request[0] !== 'children';
    if (request === HEARTBEAT) this.lastRenewal = sentAt;
    if (this.inFlight++ === 0) this.lastProgress = sentAt;
    handle?.send(request, (reply) => {
      this.inFlight--;
      this.lastProgress = monotonicNow();
      const { code } = reply;
      if (code === Code.ConnectionLoss) breakConnection('the connection was closed');
      else if (code === Code.SessionEnded) this.emit(['ended', 'the session expired']);
      else if (isWrite && (code === Code.Ok || code === Code.NoNode || code === Code.NodeExists)) {
        this.leaseUntil = sentAt + this.timeout * LEASE;
        this.lastRenewal = Math.max(this.lastRenewal, sentAt);
      }
      done(reply);
      this.sendBacklog();
    });
  }

  private checkRegularly(): void {
    const now = monotonicNow();
    const patience = Math.min(this.timeout * SILENCE, this.phase === 'dialling' ? MAX_HANDSHAKE_TIME : Infinity);
    if (this.inFlight > 0 && now - this.lastProgress > patience) {
      this.breakConnection(`no answer for ${Math.round(patience)} ms`);
    } else if (this.phase === 'connected' && now - this.lastRenewal > this.timeout * HEARTBEAT_INTERVAL) {
      this.transmit(HEARTBEAT, () => this.emit(['lease']));
    }
    setTimeout(() => this.checkRegularly(), this.timeout * CHECK_INTERVAL);
  }
}
