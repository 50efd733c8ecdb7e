import { lookup } from 'node:dns/promises';
import { setTimeout as delay } from 'node:timers/promises';
import type { Host } from '../client';
import { formatHost } from '../connect-string';

const PATIENCE_WITH_KNOWN_ADDRESSES = 100;
const PATIENCE_WITHOUT = 1000;

/** One of the places that a host's name resolves to. */
export interface Address {
  host: Host;
  ip: string;
}

export function formatAddress({ host, ip }: Address): string {
  return formatHost({ name: ip, port: host.port });
}

/** Resolves the hosts anew for each round of attempts. The last answers stand in while DNS is slow or down. */
export class AddressBook {
  /** Both hosts and their addresses are kept in the order in which to try them. */
  private hosts: Host[];
  private readonly ips = new Map<Host, string[]>();
  private readonly lookups = new Map<Host, Promise<void>>();

  constructor(hosts: Host[]) {
    this.hosts = shuffle(hosts);
  }

  /** In random order, to spread the clients over the ensemble, but with those that failed last at the end. */
  async resolve(): Promise<Address[]> {
    const patience = this.ips.size > 0 ? PATIENCE_WITH_KNOWN_ADDRESSES : PATIENCE_WITHOUT;
    await Promise.race([Promise.all(this.hosts.map((host) => this.refresh(host))), delay(patience)]);
    return this.hosts.flatMap((host) => this.ipsOf(host).map((ip) => ({ host, ip })));
  }

  /** Waiting for a dead server a second time would use up the lease. Its host's other addresses may lead to it too. */
  markFailed({ host, ip }: Address): void {
    this.hosts = moveToEnd(this.hosts, host);
    this.ips.set(host, moveToEnd(this.ipsOf(host), ip));
  }

  private ipsOf(host: Host): string[] {
    return this.ips.get(host) ?? [];
  }

  private refresh(host: Host): Promise<void> {
    const pending =
      this.lookups.get(host) ??
      lookup(host.name, { all: true })
        .then((answers) => {
          const current = answers.map(({ address }) => address);
          const kept = this.ipsOf(host).filter((ip) => current.includes(ip));
          this.ips.set(host, [...shuffle(current.filter((ip) => !kept.includes(ip))), ...kept]);
        })
        .catch(() => {})
        .finally(() => this.lookups.delete(host));
    this.lookups.set(host, pending);
    return pending;
  }
}

function shuffle<T>(items: T[]): T[] {
  return items
    .map((item) => ({ item, rank: Math.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

function moveToEnd<T>(items: T[], last: T): T[] {
  return items.toSorted((a, b) => Number(a === last) - Number(b === last));
}
