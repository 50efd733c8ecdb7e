import { setTimeout as delay } from 'node:timers/promises';
import { runsUnder } from '../lock/context';
import { isAbort } from '../lock/handler';
import type { HeldLock } from '../lock/held-lock';
import type { Lock } from '../lock/lock';

/** A campaign that `ZookeeperLockService.lead` started. */
export interface Leadership {
  /** Whether this replica leads now: its work is running, and has not been told to stop. */
  readonly isLeader: boolean;
  /** Ends the campaign, aborts `lock.signal` if this replica leads, and resolves once the work has returned. */
  stop(): Promise<void>;
}

export interface Campaign {
  /** Waits for the lock, until the signal aborts, and runs the term under it. */
  runTerm(signal: AbortSignal, term: (lock: HeldLock) => Promise<unknown>): Promise<unknown>;
  work(lock: Lock): unknown;
  /** `retryIn` is missing if the error came once the work had been told to stop. */
  onError(error: unknown, retryIn?: number): void;
}

const MIN_PAUSE = 1000;
const MAX_PAUSE = 30_000;

export class Leader implements Leadership {
  readonly finished: Promise<void>;
  readonly #stopping = new AbortController();
  #lock?: HeldLock;

  constructor(campaign: Campaign) {
    this.finished = this.#campaign(campaign);
  }

  get isLeader(): boolean {
    const lock = this.#lock;
    return lock !== undefined && !lock.signal.aborted && !lock.isReleased && !lock.isInDoubt;
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    this.#lock?.interrupt('this replica is stepping down');
    // Called from the work itself, it would wait for itself.
    return this.#lock && runsUnder(this.#lock) ? Promise.resolve() : this.finished;
  }

  async #campaign(campaign: Campaign): Promise<void> {
    const { signal } = this.#stopping;
    let backoff = MIN_PAUSE;
    while (!signal.aborted) {
      let pause = MIN_PAUSE;
      let term: HeldLock | undefined;
      let startedAt = Infinity;
      try {
        await campaign.runTerm(signal, async (lock) => {
          term = this.#lock = lock;
          lock.markAsLeading();
          startedAt = performance.now();
          if (!signal.aborted) await serveTerm(campaign, lock);
        });
        backoff = MIN_PAUSE;
      } catch (error) {
        if (signal.aborted && !term) return;
        // A loss is logged where it happens, and is no reason to hold back.
        if (term?.lost) continue;
        if (performance.now() - startedAt > MAX_PAUSE) backoff = MIN_PAUSE;
        pause = backoff;
        backoff = Math.min(backoff * 2, MAX_PAUSE);
        campaign.onError(error, signal.aborted ? undefined : pause);
      } finally {
        this.#lock = undefined;
      }
      await delay(pause, undefined, { signal }).catch(() => {});
    }
  }
}

/** Rejects only with an error that came while the work was still wanted. */
async function serveTerm(campaign: Campaign, lock: HeldLock): Promise<void> {
  try {
    await campaign.work(lock);
  } catch (error) {
    if (!lock.signal.aborted) throw error;
    if (!isAbort(error, lock)) campaign.onError(error);
  }
}
