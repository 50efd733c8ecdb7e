import { startDatabase } from '../../scripts/demo/database';
import { now } from '../clock';
import { type Figures, percentile } from '../figures';
import type { Arena } from '../harness/arena';
import { startLocalServer } from '../harness/local-server';
import type { Workload } from './workload';

const ROUTES = { 'With the lock': 'orders', 'Without it': 'unlocked-orders' };
const WARM_UP = { clients: 16, bursts: 4, seconds: 0.25 };

class Shop {
  private constructor(private readonly address: string) {}

  static async open(arena: Arena): Promise<Shop> {
    const database = await startDatabase();
    arena.afterClose(() => database.stop());
    const settings = { ZOOKEEPER_CONNECT: await arena.zookeeperAddress(), DATABASE_URL: database.url };
    const address = await startLocalServer(arena.janitor, (port) => ({
      program: process.execPath,
      args: ['build/sample-app/main.js'],
      env: { ...settings, HOST: '127.0.0.1', PORT: port },
    }));
    const shop = new Shop(address);
    for (let burst = 0; burst < WARM_UP.bursts; burst++) {
      for (const route of Object.values(ROUTES)) await shop.order(route, WARM_UP.clients, WARM_UP.seconds);
    }
    return shop;
  }

  /** Each client orders an item of its own, one request after another. */
  async order(route: string, clients: number, seconds: number): Promise<Figures> {
    const items = Array.from({ length: clients }, (_, client) => `item-${client}`);
    await Promise.all(items.map((item) => this.send('PUT', item, { quantity: 1e9 })));

    const latencies: number[] = [];
    const startedAt = now();
    const keepOrdering = async (item: string): Promise<void> => {
      do latencies.push(await this.send('POST', `${item}/${route}`, {}));
      while (now() < startedAt + 1000 * seconds);
    };
    await Promise.all(items.map(keepOrdering));
    const responses = (1000 * latencies.length) / (now() - startedAt);
    const sorted = new Float64Array(latencies).sort();
    return { responses, p50: percentile(sorted, 50), p99: percentile(sorted, 99) };
  }

  /** Resolves with the time that the response took. */
  private async send(method: string, path: string, body: object): Promise<number> {
    const sentAt = now();
    const init = { method, body: JSON.stringify(body), headers: { 'content-type': 'application/json' } };
    const response = await fetch(`http://${this.address}/stock/${path}`, init);
    const text = await response.text();
    if (!response.ok) throw new Error(`The sample app answered ${method} ${path} with ${response.status}: ${text}`);
    return now() - sentAt;
  }
}

let shop: Promise<Shop> | undefined;

export const SAMPLE_APP: Workload = {
  name: 'http',
  title: 'An order in the sample app over HTTP, 1 client',
  setups: ['loopback'],
  columns: ['responses', 'p50', 'p99'],
  rows: Object.entries(ROUTES).map(([variant, route]) => ({
    contestant: 'decorator',
    variant,
    measure: async (arena, { seconds }) => (await (shop ??= Shop.open(arena))).order(route, 1, seconds),
  })),
};
