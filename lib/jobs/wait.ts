import { onAbort } from '../lock/abort-listeners';

/** Cuts a wait for the lock short. `AbortSignal.any` would leave something on the shutdown signal for every tick. */
export class Wait {
  static readonly TIME_UP = new Error('the time is up');
  isOver = false;
  private readonly controller = new AbortController();
  readonly signal: AbortSignal = this.controller.signal;
  private readonly undo: (() => void)[] = [];

  constructor(signals: (AbortSignal | undefined)[], limit?: number) {
    for (const signal of signals) {
      if (signal?.aborted) this.controller.abort(signal.reason);
      else if (signal) this.undo.push(onAbort(signal, () => this.controller.abort(signal.reason)));
    }
    if (limit === undefined) return;
    const timer = setTimeout(() => this.controller.abort(Wait.TIME_UP), limit);
    this.undo.push(() => clearTimeout(timer));
  }

  end(): void {
    this.isOver = true;
    for (const undo of this.undo.splice(0)) undo();
  }
}
