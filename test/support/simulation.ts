// Replicas on one tree in memory, each behind a link with latency, on a fake clock. Time is then exact: a wait of
// 10 ms on a 10 ms link is one round trip, however busy the machine is.
import timers from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { type ZookeeperLockModuleOptions, ZookeeperLockService } from 'nestjs-zookeeper-lock';
import { onTestFinished, vi } from 'vitest';
import { MemoryTree } from '../../dist/testing/memory-tree';
import { type Change, type ClientListener, Code, type Reply, type Request } from '../../dist/zookeeper/client';

export const sleep = (milliseconds: number) => new Promise<void>((resolve) => setTimeout(resolve, milliseconds));

let sessionCount = 0;

export class SimulatedLink {
  readonly id = String(++sessionCount);
  readonly requests: Request[] = [];
  /** Asked as each request reaches the server. */
  throttles = () => false;
  beforeApply = (_request: Request) => {};
  /** The most that the paths of its ephemeral nodes have come to, counted as ZooKeeper counts them. */
  peakBytes = 0;
  private departure?: { at: number; arrivals: (() => void)[] };
  private bytes = 0;
  private readonly nodes = new Set<string>();
  private connection?: { pending: Set<(reply: Reply) => void>; watched: Set<string> };

  constructor(
    private readonly tree: MemoryTree,
    readonly listener: ClientListener,
    private readonly roundTrip: number,
  ) {
    void Promise.resolve().then(() => this.connect());
  }

  get open() {
    return this.connection?.pending.size ?? 0;
  }

  send(request: Request) {
    const { connection } = this;
    if (!connection) return Promise.resolve({ code: Code.ConnectionLoss });
    this.requests.push(request);
    return new Promise<Reply>((resolve) => {
      connection.pending.add(resolve);
      this.travel(() => {
        this.beforeApply(request);
        const reply = this.throttles() ? { code: Code.Throttled } : this.tree.apply(this, request);
        if (reply.code === Code.Ok) this.countBytes(request, reply);
        if (request[0] === 'get' && request[2] && reply.code === Code.Ok) connection.watched.add(request[1]);
        this.travel(() => {
          connection.pending.delete(resolve);
          this.listener.onReply();
          resolve(reply);
        });
      });
    });
  }

  onWatch(path: string, change: Change) {
    if (this.connection?.watched.delete(path)) this.travel(() => this.listener.onWatch(path, change));
  }

  connect() {
    if (this.connection) return;
    this.connection = { pending: new Set(), watched: new Set() };
    this.listener.onLease(Infinity);
    this.listener.onConnected('simulated');
  }

  /** Loses the watches, and whatever is under way in either direction. The session lives on. */
  cut() {
    const { connection } = this;
    this.connection = undefined;
    this.listener.onDisconnected('cut');
    for (const resolve of connection?.pending ?? []) resolve({ code: Code.ConnectionLoss });
  }

  async close() {
    this.connection = undefined;
    this.tree.evict(this);
  }

  private countBytes([operation, requested, , kind]: Request, { path = requested }: Reply) {
    if (operation === 'create' && kind !== 0) this.nodes.add(path);
    else if (operation !== 'delete' || !this.nodes.delete(path)) return;
    this.bytes += (operation === 'create' ? 1 : -1) * (Buffer.byteLength(path) + 4);
    this.peakBytes = Math.max(this.peakBytes, this.bytes);
  }

  private travel(arrive: () => void) {
    const { connection } = this;
    // One timer for all that leave together, as each fake timer takes time in proportion to their number.
    if (this.departure?.at !== Date.now()) {
      const arrivals: (() => void)[] = [];
      this.departure = { at: Date.now(), arrivals };
      setTimeout(() => arrivals.forEach((each) => each()), this.roundTrip / 2);
    }
    this.departure.arrivals.push(() => this.connection === connection && arrive());
  }
}

export function startSimulation() {
  vi.useFakeTimers();
  Logger.overrideLogger(false);
  const delay = vi.spyOn(timers, 'setTimeout').mockImplementation((milliseconds) => sleep(milliseconds ?? 0));
  onTestFinished(() => {
    delay.mockRestore();
    vi.useRealTimers();
  });
  const tree = new MemoryTree();
  const outsider = { id: 'outsider', onWatch() {} };
  const byHand = (request: Request) => tree.apply(outsider, request);
  byHand(['create', '/locks', '', 0]);

  /** Moves the clock on until the promise has settled. */
  async function run<T>(promise: Promise<T>, limit = 120_000) {
    let isSettled = false;
    promise.finally(() => (isSettled = true)).catch(() => {});
    await vi.advanceTimersByTimeAsync(0);
    for (const start = Date.now(); !isSettled; await vi.advanceTimersByTimeAsync(0)) {
      if (Date.now() - start > limit || vi.getTimerCount() === 0) throw new Error('The promise did not settle');
      vi.advanceTimersToNextTimer();
    }
    return promise;
  }

  return {
    run,
    byHand,
    children: (path: string) => byHand(['children', path]).children ?? [],
    wait: (milliseconds: number) => vi.advanceTimersByTimeAsync(milliseconds),
    replica: async (roundTrip = 10, options: ZookeeperLockModuleOptions = {}) => {
      let link!: SimulatedLink;
      const createClient = (_: unknown, listener: ClientListener) =>
        (link = new SimulatedLink(tree, listener, roundTrip));
      const locks: ZookeeperLockService = new (ZookeeperLockService as any)(options, createClient);
      await run(locks.onModuleInit());
      link.requests.length = 0;
      return { locks, link };
    },
  };
}
