import { Code, type Reply, type Request } from '../client';

/** A heartbeat waits behind all requests in flight, and the lease counts from when it was sent. */
const MAX_SIZE = 512;
/** A shorter session timeout leaves less time for that wait, so each request in flight needs this many ms of it. */
const TIMEOUT_PER_REQUEST = 20;
/** Others may be the cause of a slow server, and then a smaller window would only hold up our releases. */
const MIN_SHARE_WHEN_SLOW = 1 / 8;
const GROWTH_PER_REPLY = 1 / 8;

type Send = (request: Request, done: (reply: Reply) => void) => void;

/** Sends requests in order, and limits how many are in flight. The limit falls while the server is overloaded. */
export class SendWindow {
  inFlight = 0;
  private readonly maxSize: number;
  private size: number;
  /** How many replies are still to come for requests that went out before the window last shrank. */
  private outdatedReplies = 0;
  private backlog: Parameters<Send>[] = [];
  private backlogStart = 0;

  constructor(
    sessionTimeout: number,
    private readonly transmit: Send,
  ) {
    this.maxSize = Math.min(sessionTimeout / TIMEOUT_PER_REQUEST, MAX_SIZE);
    this.size = this.maxSize;
  }

  send(request: Request, done: (reply: Reply) => void): void {
    this.backlog.push([request, done]);
    this.sendBacklog();
  }

  onSlowServer(): void {
    const minSize = this.maxSize * MIN_SHARE_WHEN_SLOW;
    if (this.size > minSize) this.halve(minSize);
  }

  failBacklog(): void {
    for (const [, done] of this.backlog.splice(this.backlogStart)) done({ code: Code.ConnectionLoss });
  }

  private sendBacklog(): void {
    while (this.backlogStart < this.backlog.length && this.inFlight + 1 <= this.size) {
      const [request, done] = this.backlog[this.backlogStart++]!;
      this.inFlight++;
      this.transmit(request, (reply) => {
        this.inFlight--;
        this.resize(reply.code);
        done(reply);
        this.sendBacklog();
      });
    }
    // Not shift() for each request, which copies a long array every time.
    if (this.backlogStart * 2 > this.backlog.length) {
      this.backlog = this.backlog.slice(this.backlogStart);
      this.backlogStart = 0;
    }
  }

  private resize(code: Code): void {
    if (this.outdatedReplies > 0) this.outdatedReplies--;
    else if (code === Code.Throttled) this.halve(1);
    else this.size = Math.min(this.size + GROWTH_PER_REPLY, this.maxSize);
  }

  private halve(minSize: number): void {
    this.size = Math.max(this.size / 2, minSize);
    this.outdatedReplies = this.inFlight;
  }
}
