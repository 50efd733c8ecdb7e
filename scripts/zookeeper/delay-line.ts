/** One direction of a link with latency: what is sent arrives later, and in order. */
export class DelayLine {
  private readonly underWay: { dueAt: number; deliver: () => void }[] = [];

  send(delay: number, deliver: () => void): void {
    if (delay === 0 && this.underWay.length === 0) return deliver();
    if (this.underWay.push({ dueAt: performance.now() + delay, deliver }) === 1) this.deliverDue();
  }

  private deliverDue(): void {
    // Timers have a resolution of a millisecond, so rounding keeps the mean delay right.
    while (this.underWay[0] && this.underWay[0].dueAt < performance.now() + 0.5) this.underWay.shift()!.deliver();
    const [next] = this.underWay;
    if (next) setTimeout(() => this.deliverDue(), Math.round(next.dueAt - performance.now()));
  }
}
