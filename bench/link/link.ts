import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { delay } from './delay';

/** A loopback relay that makes a server seem far away. It does not read the bytes, and does not limit their rate. */
export class Link {
  /** Milliseconds added to each round trip, half in each direction. */
  latency = 0;
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  private constructor(private readonly serverPort: number) {}

  static async open(serverPort: number): Promise<Link> {
    const link = new Link(serverPort);
    await once(link.listener.listen(0, '127.0.0.1'), 'listening');
    return link;
  }

  get port(): number {
    return (this.listener.address() as AddressInfo).port;
  }

  close(): void {
    this.listener.close();
  }

  private accept(client: Socket): void {
    const server = connect({ host: '127.0.0.1', port: this.serverPort, noDelay: true });
    this.carry(client, server);
    this.carry(server, client);
  }

  private carry(from: Socket, to: Socket): void {
    const underWay: (() => void)[] = [];
    const send = (deliver: () => void): void => {
      underWay.push(deliver);
      // Always the oldest, or bytes would overtake each other when the latency drops.
      delay(this.latency / 2, () => underWay.shift()!());
    };
    from.on('data', (chunk) => send(() => to.write(chunk)));
    from.on('close', () => send(() => to.end()));
    // A reset is followed by `close`.
    from.on('error', () => {});
  }
}
