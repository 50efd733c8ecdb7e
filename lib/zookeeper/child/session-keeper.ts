import { setImmediate as nextTurn, setTimeout as delay } from 'node:timers/promises';
import { Code, type Reply } from '../client';
import { monotonicNow } from '../clock';
import { type Address, AddressBook, formatAddress } from './address-book';
import { type Breakage, Diagnosis } from './diagnosis';
import type { Addon } from './handle';
import { Link } from './link';
import type { ChildEvent, RequestBatch, SessionKey, StartMessage } from './messages';
import { Relay } from './relay';

const ROUNDS_PER_TIMEOUT = 40;
const MAX_ROUND_INTERVAL = 250;
/** The addon gives up on a request to end the session after 1.5 s. */
const UNANSWERED_CLOSE_TIME = 1400;
const CLOSE_ATTEMPTS_PER_ROUND = 3;
const PAUSE_WHEN_REFUSED = 1000;

/** After `asked to close`, the server is known to be up, and is the quickest to tell whether that worked. */
type Outcome = 'unreachable' | 'lost' | 'asked to close';

/** Keeps one session alive from link to link, and ends it for certain. */
export class SessionKeeper {
  leaseUntil = 0;
  private phase: 'open' | 'closing' | 'ended' = 'open';
  private key?: SessionKey;
  private link?: Link;
  private relay?: Relay;
  /** Only until the first connection: after it, a probe would use up the lease. */
  private diagnosis?: Diagnosis;
  private readonly running: Promise<void>;

  constructor(
    private readonly addon: Addon,
    private readonly settings: StartMessage,
    private readonly emit: (event: ChildEvent) => void,
  ) {
    this.key = settings.resume;
    if (!settings.resume) this.diagnosis = new Diagnosis(settings);
    this.running = this.run();
  }

  get inFlight(): number {
    return this.link?.inFlight ?? 0;
  }

  submit(batch: RequestBatch): void {
    for (const [id, request] of batch) {
      const done = (reply: Reply): void => this.emit(['reply', id, reply]);
      if (this.link) this.link.send(request, done);
      else done({ code: Code.ConnectionLoss });
    }
  }

  /**
   * Ends the session. The server may drop that request, so we go on resuming the session and ending it, until a server
   * says that it is gone, or it has had the time to expire.
   */
  async close(): Promise<void> {
    if (this.phase === 'open') this.phase = this.key ? 'closing' : 'ended';
    if (this.phase === 'ended') return;
    if (this.link?.isOpen) this.link.break('the session is being closed');
    await Promise.race([this.running, delay(this.key?.timeout)]);
    this.phase = 'ended';
  }

  private get hasEnded(): boolean {
    return this.phase === 'ended';
  }

  private async run(): Promise<void> {
    const { hosts, tls } = this.settings;
    const addressBook = new AddressBook(hosts);
    if (tls) this.relay = await Relay.start(tls);
    while (!this.hasEnded) {
      const interval = Math.min((this.key?.timeout ?? Infinity) / ROUNDS_PER_TIMEOUT, MAX_ROUND_INTERVAL);
      const nextRound = delay(interval);
      await this.tryEachAddress(addressBook);
      if (!this.hasEnded) await nextRound;
    }
  }

  private async tryEachAddress(addressBook: AddressBook): Promise<void> {
    const addresses = await addressBook.resolve();
    if (addresses.length === 0) this.emit(['disconnected', 'no host name could be resolved']);
    for (const address of addresses) {
      let outcome: Outcome = 'asked to close';
      for (let attempt = 0; outcome === 'asked to close' && attempt < CLOSE_ATTEMPTS_PER_ROUND; attempt++) {
        if (this.hasEnded) return;
        outcome = await this.use(address);
      }
      addressBook.markFailed(address);
      // The rest of this round dates from before the connection, and may leave out every server that is still up.
      if (outcome === 'lost') return;
    }
    const refusal = this.diagnosis?.findRefusal(addresses);
    if (refusal === undefined) return;
    this.emit(['refused', refusal]);
    await delay(PAUSE_WHEN_REFUSED);
  }

  /** Uses one server until the link to it breaks. */
  private async use(address: Address): Promise<Outcome> {
    const { link, ...breakage } = await this.runLink(address);
    const { lastPhase } = breakage;
    // The addon cannot be closed from inside its own callbacks.
    await nextTurn();
    if (this.phase !== 'closing' || lastPhase === 'dialling') {
      link.abandon();
      if (this.diagnosis) this.emit(['disconnected', await this.diagnosis.note(address, breakage)]);
      return lastPhase === 'connected' ? 'lost' : 'unreachable';
    }
    const askedAt = monotonicNow();
    link.endSession();
    return monotonicNow() - askedAt < UNANSWERED_CLOSE_TIME ? 'asked to close' : 'unreachable';
  }

  private runLink(address: Address): Promise<Breakage & { link: Link }> {
    const { relay } = this;
    const server = formatAddress(address);
    const password = relay?.admit(address, this.key?.password);
    return new Promise((resolve) => {
      const link: Link = new Link(this.addon, this.settings, this.key, {
        onHandshake: (key, maxLease) => {
          this.key = key;
          this.setLease(Math.min(this.leaseUntil, maxLease));
          if (this.phase !== 'open') link.break('the session is being closed');
        },
        onConnected: (key) => {
          this.diagnosis = undefined;
          this.emit(['connected', key, `${server}, session 0x${key.id}, session timeout ${key.timeout} ms`]);
        },
        onLease: (until) => this.setLease(until),
        onWatch: (path, change) => this.emit(['watch', path, change]),
        onExpired: () => {
          this.phase = 'ended';
          this.emit(['ended', 'the session expired']);
          link.break('the session expired');
        },
        onBroken: (reason, lastPhase, code) => {
          const tlsFailure = relay?.takeFailure(password!);
          // The server has ended that session, and resuming it would only bring word that it has expired.
          if (this.diagnosis && code === Code.AuthenticationRequired) this.key = undefined;
          if (!this.diagnosis) this.emit(['disconnected', `${server}: ${tlsFailure?.reason ?? reason}`]);
          resolve({ link, reason, lastPhase, code, tlsFailure });
        },
      });
      this.link = link;
      if (relay) link.open(relay.endpoint, { id: '0', ...this.key, password });
      else link.open(`${address.ip}:${address.host.port}`);
    });
  }

  private setLease(until: number): void {
    this.leaseUntil = until;
    this.emit(['lease']);
  }
}
