import { Code } from '../client';
import { monotonicNow } from '../clock';
import { type Address, formatAddress } from './address-book';
import type { Failure } from './failure';
import { type LinkPhase, NO_HANDSHAKE } from './link';
import type { StartMessage } from './messages';

/** A probe is one or two more connections, to a server that may have too many already. */
const PROBE_INTERVAL = 5000;

/** What is known of a link that broke. */
export interface Breakage {
  reason: string;
  lastPhase: LinkPhase;
  code?: Code;
  tlsFailure?: Failure;
}

/** Collects, address by address, why there is no session yet. */
export class Diagnosis {
  private readonly failures = new Map<string, Failure>();
  private readonly probes = new Map<string, { at: number; failure: Failure }>();

  constructor(private readonly settings: StartMessage) {}

  /** Resolves with the latest word on every address. */
  async note(address: Address, breakage: Breakage): Promise<string> {
    this.failures.set(formatAddress(address), await this.explain(address, breakage));
    return this.describe([...this.failures.keys()]);
  }

  /** Only if all of them are certain to refuse. One server with an expired certificate must not fail the boot. */
  findRefusal(addresses: Address[]): string | undefined {
    const servers = addresses.map(formatAddress);
    const hasEveryHost = this.settings.hosts.every((host) => addresses.some((address) => address.host === host));
    const isCertain = hasEveryHost && servers.every((server) => this.failures.get(server)?.isCertain);
    return isCertain ? this.describe(servers) : undefined;
  }

  private async explain(address: Address, { reason, lastPhase, code, tlsFailure }: Breakage): Promise<Failure> {
    // Not at the top: it loads Node's TLS, whose memory a healthy process without `tls` need not pay for.
    const failures = require('./failure') as typeof import('./failure');
    const { tls, credentials } = this.settings;
    if (code === Code.AuthenticationRequired) return failures.explainDemandForAuthentication(Boolean(credentials));
    if (tlsFailure) return tlsFailure;
    if (lastPhase !== 'dialling' || reason === NO_HANDSHAKE) return { reason };
    if (tls) return failures.explainTlsHangUp(tls);
    const earlier = this.probes.get(formatAddress(address));
    if (earlier && monotonicNow() - earlier.at < PROBE_INTERVAL) return earlier.failure;
    const failure = await failures.probe(address);
    this.probes.set(formatAddress(address), { at: monotonicNow(), failure });
    return failure;
  }

  private describe(servers: string[]): string {
    const reasonOf = (server: string): string => this.failures.get(server)!.reason;
    const sorted = servers.toSorted();
    const reasons = [...new Set(sorted.map(reasonOf))];
    return reasons.map((reason) => `${sorted.filter((s) => reasonOf(s) === reason).join(', ')}: ${reason}`).join('; ');
  }
}
