// A plain lock has two modes. Racing for its node is the cheapest way to take it while it is free or lightly used, but
// the process nearest to ZooKeeper wins every race. So a caller that keeps losing asks for a queue, by a marker node.
// It would lose the race to create the folder too, so those who may be in its way look for the marker, and create the
// folder in place of their next node. Once the folder is swept away, the name is raced for again.
import { Code, type Stat } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import type { Session } from '../../zookeeper/session';
import { starvationPath } from '../format/layout';
import { Recent } from '../recent';

/** Four replicas that ask at the same moment lose two races at most, and need no queue. */
const MAX_LOST_RACES = 2;
const LOOK_INTERVAL = 150;
const MAX_STREAKS = 1000;

/** The holders that one waiter has found in its way. */
export class Races {
  private holder?: Stat;
  private tries = 0;
  private wasLapped = false;

  get lost(): number {
    return Math.max(this.tries - 1, 0);
  }

  get isStarving(): boolean {
    return this.wasLapped || this.lost > MAX_LOST_RACES;
  }

  /** @param holder Missing if it had gone again before we could look. */
  record(holder: Stat | undefined): void {
    if (holder && holder.czxid === this.holder?.czxid) return;
    this.wasLapped ||= holder !== undefined && holder.ownerId === this.holder?.ownerId;
    this.holder = holder ?? this.holder;
    this.tries++;
  }
}

/** A run of holds by this process, with gaps shorter than the holds. */
interface Streak {
  releasedAt: number;
  lookedAt: number;
  othersStarve: boolean;
}

/** Finds out whether this session keeps others from a plain lock. */
export class Starvation {
  private readonly streaks = new Recent<Streak>(MAX_STREAKS);

  constructor(private readonly session: Session) {}

  async look(path: string): Promise<boolean> {
    return (await this.session.send(['get', starvationPath(path), false])).code === Code.Ok;
  }

  /** A process that never has to wait looks as it releases, and only while it leaves no gap that others could use. */
  onRelease(path: string, takenAt: number, isWantedAgain: boolean): void {
    const now = monotonicNow();
    let streak = this.streaks.get(path);
    if (!streak || takenAt - streak.releasedAt > now - takenAt) {
      streak = { releasedAt: now, lookedAt: now, othersStarve: false };
    }
    this.streaks.set(path, streak);
    streak.releasedAt = now;
    if (!isWantedAgain && now - streak.lookedAt < LOOK_INTERVAL) return;
    streak.lookedAt = now;
    void this.look(path).then((isMarked) => (streak.othersStarve = isMarked));
  }

  /** Whether the last release found a marker. It says so once. */
  takeWarning(path: string): boolean {
    const streak = this.streaks.get(path);
    if (!streak?.othersStarve) return false;
    streak.othersStarve = false;
    return true;
  }
}
