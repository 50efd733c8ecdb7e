import { once } from 'node:events';
import { createServer, Socket, type AddressInfo } from 'node:net';
import { createSecureContext, type SecureContext, TLSSocket } from 'node:tls';
import type { Identity } from './certificates';
import { DelayLine } from './delay-line';
import {
  idleRequest,
  isThrottlable,
  throttledReply,
  NODE_EXISTS,
  OPERATIONS,
  parseReply,
  parseRequest,
  splitFrames,
  type Operation,
} from './protocol';

export type { Operation };

interface Trap {
  operation: Operation;
  drops: 'request' | 'reply';
  sprung: () => void;
}

/** One client's connection, and its continuation to the server. */
interface Link {
  client: Socket;
  server: Socket;
  unanswered: Map<number, { operation: Operation; trap?: Trap; isThrottled: boolean }>;
}

/**
 * Starts a loopback proxy to one ZooKeeper server, which counts requests and injects network faults.
 * @param identity With this, clients must speak TLS. It ends here, so that the proxy can read their requests.
 */
export async function startProxy(targetPort: number, identity?: Identity): Promise<Proxy> {
  const proxy = new Proxy(targetPort, identity && createSecureContext(identity));
  await proxy.listen();
  return proxy;
}

export class Proxy {
  /** Requests forwarded so far. Every operation is present from the start. */
  readonly requests = Object.fromEntries(OPERATIONS.map((operation) => [operation, 0])) as Record<Operation, number>;
  /** NodeExists replies to `create` (not to `createContainer`). */
  failedCreates = 0;
  port = 0;
  /** Milliseconds added to each round trip, half in each direction. */
  latency = 0;
  /** Asked for each request. One that is throttled is not carried out, and gets the code of a busy server. */
  throttles: () => boolean = () => false;

  private state: 'open' | 'refusing' | 'black hole' = 'open';
  private readonly links = new Set<Link>();
  private readonly traps: Trap[] = [];
  private readonly heldBack: (() => void)[] = [];
  // Half-open, or Node would answer a FIN from inside a black hole.
  private readonly listener = createServer({ allowHalfOpen: true, noDelay: true }, (client) => this.accept(client));

  constructor(
    private readonly targetPort: number,
    private readonly secureContext?: SecureContext,
  ) {}

  async listen(): Promise<void> {
    await once(this.listener.listen(0, '127.0.0.1'), 'listening');
    this.port = (this.listener.address() as AddressInfo).port;
  }

  /** Destroys the current connections. Clients may reconnect. */
  cut(): void {
    for (const link of this.links) this.destroy(link);
  }

  /** Destroys the current connections, and resets new ones until `heal()`. */
  refuse(): void {
    this.state = 'refusing';
    this.cut();
  }

  /** Accepts connections and keeps them open, but forwards nothing, not even a FIN, until `heal()`. */
  blackHole(): void {
    this.state = 'black hole';
  }

  /** Forwards again. What a black hole held back arrives late, as TCP would retransmit it. */
  heal(): void {
    this.state = 'open';
    for (const deliver of this.heldBack.splice(0)) deliver();
  }

  /** Forwards the next such request, then swallows its reply and cuts that connection. */
  dropNextReply(operation: Operation): Promise<void> {
    return new Promise((sprung) => this.traps.push({ operation, drops: 'reply', sprung }));
  }

  /** Swallows the next such request and cuts its connection. */
  dropNextRequest(operation: Operation): Promise<void> {
    return new Promise((sprung) => this.traps.push({ operation, drops: 'request', sprung }));
  }

  /** Forgets the drops whose requests have not come. Their promises stay pending. */
  cancelDrops(): void {
    this.traps.length = 0;
  }

  async close(): Promise<void> {
    this.refuse();
    await new Promise((closed) => this.listener.close(closed));
  }

  private accept(socket: Socket): void {
    if (this.state === 'refusing') {
      socket.resetAndDestroy();
      return;
    }
    const { secureContext } = this;
    const client = secureContext ? new TLSSocket(socket, { isServer: true, secureContext }) : socket;
    const link: Link = { client, server: new Socket({ allowHalfOpen: true }).setNoDelay(), unanswered: new Map() };
    this.links.add(link);
    this.whenOpen(link, () => link.server.connect(this.targetPort, '127.0.0.1'));
    this.relay(link, client, link.server, (frame, isHandshake) => this.onRequest(link, frame, isHandshake));
    this.relay(link, link.server, client, (frame, isHandshake) => this.onReply(link, frame, isHandshake));
  }

  private relay(link: Link, from: Socket, to: Socket, onFrame: (frame: Buffer, isHandshake: boolean) => void): void {
    const wire = new DelayLine();
    const carry = (deliver: () => void): void => wire.send(this.latency / 2, () => this.whenOpen(link, deliver));
    from.on(
      'data',
      splitFrames((frame, isHandshake) => carry(() => onFrame(frame, isHandshake))),
    );
    from.on('end', () => carry(() => to.end(() => this.destroy(link))));
    from.on('error', () => carry(() => this.destroy(link)));
  }

  private onRequest(link: Link, frame: Buffer, isHandshake: boolean): void {
    const { xid, operation } = isHandshake ? { xid: 0, operation: 'connect' as const } : parseRequest(frame);
    const trap = this.takeTrap(operation);
    if (trap?.drops === 'request') return this.spring(trap, link);
    this.requests[operation]++;
    const isThrottled = isThrottlable(operation) && this.throttles();
    link.unanswered.set(xid, { operation, trap, isThrottled });
    // The client expects its replies in order, so a stand-in keeps the place of a throttled request.
    link.server.write(isThrottled ? idleRequest(xid) : frame);
  }

  private onReply(link: Link, frame: Buffer, isHandshake: boolean): void {
    const { xid, error } = isHandshake ? { xid: 0, error: 0 } : parseReply(frame);
    const request = link.unanswered.get(xid);
    link.unanswered.delete(xid);
    if (request?.operation === 'create' && error === NODE_EXISTS) this.failedCreates++;
    if (request?.trap) return this.spring(request.trap, link);
    link.client.write(request?.isThrottled ? throttledReply(frame) : frame);
  }

  private takeTrap(operation: Operation): Trap | undefined {
    const index = this.traps.findIndex((trap) => trap.operation === operation);
    return index < 0 ? undefined : this.traps.splice(index, 1)[0];
  }

  private spring(trap: Trap, link: Link): void {
    this.destroy(link);
    trap.sprung();
  }

  private whenOpen(link: Link, deliver: () => void): void {
    if (!this.links.has(link)) return;
    if (this.state === 'black hole') this.heldBack.push(() => this.whenOpen(link, deliver));
    else deliver();
  }

  private destroy(link: Link): void {
    this.links.delete(link);
    link.client.destroy();
    link.server.destroy();
    // A reply that was to be dropped is lost all the same.
    for (const { trap } of link.unanswered.values()) trap?.sprung();
  }
}
