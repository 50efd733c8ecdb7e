// Shares of the session timeout. "The lease" in docs/architecture.md has the argument.
/** The longest time between two pings of the leader: half a tick, with two ticks to a session timeout. */
const PING_INTERVAL = 1 / 4;
/** The rest is for clocks that drift, timers that are late, and a holder that needs a moment to stop. */
const LEASE_AFTER_LEADER_HEARD = 11 / 12;
const LEASE_AFTER_HEARTBEAT = 2 / 3;

interface Heartbeat {
  sentAt: number;
  answeredAt: number;
}

/**
 * Works out from the heartbeats of one connection how long the session is sure to live. Only the leader expires
 * sessions, and a write that a follower forwards does not renew one. The follower's answer to the leader's next ping does.
 */
export class LeaseProof {
  /** May be relied on once a heartbeat has been answered. */
  until: number;
  private leaderHeardAt: number;
  private heartbeats: Heartbeat[] = [];

  constructor(
    dialledAt: number,
    private readonly timeout: number,
  ) {
    // A handshake is the one thing that renews the session on the leader before it is answered.
    this.leaderHeardAt = dialledAt;
    this.until = dialledAt + timeout * LEASE_AFTER_HEARTBEAT;
  }

  /** Takes each heartbeat that a quorum has answered, in order. */
  add(latest: Heartbeat): void {
    // The latest heartbeat went to the leader behind the answers to all pings from before this one was sent.
    const behindPing = this.lastAnsweredBy(latest.sentAt);
    // One of those pings came after our server had seen this one.
    const reported = behindPing && this.lastAnsweredBy(behindPing.sentAt - this.timeout * PING_INTERVAL);
    if (reported) this.leaderHeardAt = reported.sentAt;
    this.heartbeats = [...this.heartbeats.filter(({ sentAt }) => sentAt >= this.leaderHeardAt), latest];
    this.until = Math.min(
      this.leaderHeardAt + this.timeout * LEASE_AFTER_LEADER_HEARD,
      latest.sentAt + this.timeout * LEASE_AFTER_HEARTBEAT,
    );
  }

  private lastAnsweredBy(time: number): Heartbeat | undefined {
    return this.heartbeats.findLast(({ answeredAt }) => answeredAt <= time);
  }
}
