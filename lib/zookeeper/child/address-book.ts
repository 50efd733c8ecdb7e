import { lookup } from 'node:dns/promises';
import { setTimeout as delay } from 'node:timers/promises';
import type { Host } from '../client';

const PATIENCE_WITH_KNOWN_ADDRESSES = 100;
const PATIENCE_WITHOUT = 1000;

/** Resolves the hosts anew for each round of attempts. The last answers stand in while DNS is slow or down. */
export class AddressBook {
  private readonly known = new Map<Host, Host[]>();
  private readonly lookups = new Map<Host, Promise<void>>();

  constructor(private readonly hosts: Host[]) {}

  /** In random order, to spread the clients over the ensemble. */
  async resolve(): Promise<Host[]> {
    const patience = this.known.size > 0 ? PATIENCE_WITH_KNOWN_ADDRESSES : PATIENCE_WITHOUT;
    await Promise.race([Promise.all(this.hosts.map((host) => this.refresh(host))), delay(patience)]);
    return [...this.known.values()]
      .flat()
      .map((address) => ({ address, rank: Math.random() }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ address }) => address);
  }

  private refresh(host: Host): Promise<void> {
    const pending =
      this.lookups.get(host) ??
      lookup(host.name, { all: true })
        .then((answers) => answers.map(({ address }) => ({ name: address, port: host.port })))
        .then((addresses) => void this.known.set(host, addresses))
        .catch(() => {})
        .finally(() => this.lookups.delete(host));
    this.lookups.set(host, pending);
    return pending;
  }
}
