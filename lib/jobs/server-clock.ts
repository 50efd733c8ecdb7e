import { ticksPath } from '../lock/format/layout';
import { ANY_VERSION, Code, expectOk } from '../zookeeper/client';
import { monotonicNow } from '../zookeeper/clock';
import { createFolder } from '../zookeeper/folders';
import type { Channel } from './channel';
import { MAX_CLOCK_SKEW, type Timetable } from './timetable';

/** Time zones differ by multiples of this. A round correction leaves replicas that agree with each other in step. */
const CORRECTION_STEP = 900_000;

export interface Moment {
  readonly local: number;
  readonly monotonic: number;
}

export function thisMoment(): Moment {
  return { local: Date.now(), monotonic: monotonicNow() };
}

/** ZooKeeper's clock as this process knows it, and how far the local one can be trusted beside it. */
export class ServerClock {
  /** What to add to the local clock. Zero unless it is far from ZooKeeper's. */
  private correction = 0;
  /** What to add to the monotonic clock to get ZooKeeper's. Unknown until the first write. */
  private offset = -Infinity;

  constructor(private readonly warn: (message: string) => void) {}

  /** Narrows down ZooKeeper's clock by a time that it showed during a request, however slow either way was. */
  learn(serverTime: number, askedAt: number): void {
    const earliest = serverTime - monotonicNow();
    const latest = serverTime + 1 - askedAt;
    this.offset = Math.min(Math.max(this.offset, earliest), latest);
  }

  /** Whoever holds no lock calls this before asking for a time. It writes, as only a write tells ZooKeeper's time. */
  async learnIfUnsure(channel: Channel, root: string, moment = thisMoment()): Promise<void> {
    if (this.agreesAt(moment)) return;
    const folder = ticksPath(root);
    for (;;) {
      const askedAt = monotonicNow();
      const { stat } = expectOk(await channel.ask(['set', folder, '', ANY_VERSION]), folder, Code.NoNode);
      if (stat) return this.learn(stat.mtime, askedAt);
      await createFolder(channel.session, folder);
    }
  }

  serverTime(moment = thisMoment()): number {
    return Math.round(moment.monotonic + this.offset);
  }

  localTime(moment = thisMoment()): number {
    return moment.local + this.correction;
  }

  /** The time by which a firing at that moment is matched to a tick. */
  timeOf(moment: Moment, timetable: Timetable): number {
    if (!this.agreesAt(moment)) {
      const lag = this.serverTime(moment) - moment.local;
      this.correction = Math.round(lag / CORRECTION_STEP) * CORRECTION_STEP;
      this.warn(`This clock is ${-lag} ms off ZooKeeper's; scheduled jobs allow for that.`);
    }
    return timetable.followsLocalClock ? this.localTime(moment) : this.serverTime(moment);
  }

  /** A time that has come by both clocks, so that neither makes a tick look overdue that is still to be fired. */
  now(timetable: Timetable): number {
    const moment = thisMoment();
    return Math.min(this.timeOf(moment, timetable), this.serverTime(moment));
  }

  /** If not, one of the clocks has jumped or ZooKeeper's is not known yet. */
  private agreesAt(moment: Moment): boolean {
    return Math.abs(this.localTime(moment) - this.serverTime(moment)) <= MAX_CLOCK_SKEW;
  }
}
