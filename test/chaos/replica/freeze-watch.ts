import { setImmediate as nextTurn, setTimeout as delay } from 'node:timers/promises';
import { SHORTEST_FREEZE } from '../checker';
import { now, type Recorder } from '../history';

const TICK = 10;
/** Enough to run the timers that are due and to read the input that is waiting. */
const TURNS_TO_CATCH_UP = 4;
/** After a freeze the library listens this long for word from its child before it gives a lock up. */
const LIBRARY_CATCH_UP_TIME = 100;

/**
 * Records when this event loop stood still. Measured from inside, a freeze is exact whatever its cause: a signal, a
 * blocking call, or a machine that gave the process no CPU.
 */
export class FreezeWatch {
  private lastTick = now();
  private catchingUp?: Promise<void>;

  constructor(private readonly recorder: Recorder) {
    setInterval(() => this.tick(), TICK).unref();
  }

  /** Resolves once every freeze so far is in the history. */
  async flush(): Promise<void> {
    this.tick();
    await this.catchingUp;
  }

  private tick(): void {
    const since = this.lastTick;
    this.lastTick = now();
    if (this.lastTick - since >= SHORTEST_FREEZE) this.catchingUp = this.catchUp(since);
  }

  private async catchUp(since: number): Promise<void> {
    await turnsAfter(0);
    await turnsAfter(LIBRARY_CATCH_UP_TIME);
    this.recorder.record({ type: 'thawed', since });
  }
}

async function turnsAfter(duration: number): Promise<void> {
  await delay(duration);
  for (let turn = 0; turn < TURNS_TO_CATCH_UP; turn++) await nextTurn();
}
