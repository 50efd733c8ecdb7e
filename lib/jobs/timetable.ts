/** The first and the last firing of a run of consecutive ticks, in epoch milliseconds. */
export type Span = [first: number, last: number];

/** Decides from the ticks that have run whether a firing is a new one. */
export interface Timetable {
  /** Tells one timetable from another, so that a new expression does not make past ticks look missed. */
  readonly text: string;
  /** Whether a firing's time is read off the replica's clock. If not, only ZooKeeper's clock counts. */
  readonly followsLocalClock: boolean;
  /**
   * The spans with the tick that fired at `time` added, or `undefined` if that tick has run.
   *
   * @param now Can be much later than `time`, as a firing may wait for the lock without limit.
   */
  claim(ran: readonly Span[], time: number, now: number): Span[] | undefined;
  /** The first due time after `time`. */
  nextDue(time: number): number;
  /** The due time of the tick that fired at `time`. */
  tickOf(time: number): number;
  /** The first and last due time that went by, if one tick fired at `after` and none until `until`. */
  dueBetween(after: number, until: number): Span | undefined;
}

/** A replica whose clock is further than this from ZooKeeper's goes by ZooKeeper's. */
export const MAX_CLOCK_SKEW = 3_600_000;
/** How long after its due time a tick may still be on its way to the lock. */
export const GRACE = 2000;
export const MAX_SPANS = 32;
const INTERVAL_JITTER = 0.1;

/**
 * Two firings are the same tick if no due time lies between them. The last run alone would not do: a replica whose
 * clock is ahead would, on joining, make the others skip the ticks in between.
 *
 * @param nextDue The first due time after the given time.
 */
export function cronTimetable(text: string, nextDue: (time: number) => number): Timetable {
  const tickOf = (time: number): number => latestDue(nextDue, time);
  return {
    text,
    followsLocalClock: true,
    nextDue,
    tickOf,
    dueBetween: (after, until) => (nextDue(after) <= until ? [nextDue(after), tickOf(until)] : undefined),
    claim(ran, time, now) {
      // No two sane clocks are this far apart, so what lies beyond was written by a broken one.
      const spans = ran.filter(([, last]) => last <= now + 2 * MAX_CLOCK_SKEW);
      const tickEnd = nextDue(time);
      const earlier = spans.filter(([first]) => first < tickEnd);
      const later = spans.slice(earlier.length);
      const previous = earlier.at(-1);
      if (previous && (time <= previous[1] || time < nextDue(previous[1]))) return undefined;

      const span: Span = [time, time];
      if (previous && time < nextDue(nextDue(previous[1]))) span[0] = earlier.pop()![0];
      if (later[0] && later[0][0] < nextDue(tickEnd)) span[1] = later.shift()![1];
      const all = [...earlier, span, ...later];
      // Closing the oldest gap gives up ticks that are long past, and can never repeat one.
      if (all.length > MAX_SPANS) all.splice(0, 2, [all[0]![0], all[1]![1]]);
      return all;
    },
  };
}

/** Cron expressions can only be asked for the next due time, so this bisects. Without an earlier one, it gives `time`. */
function latestDue(nextDue: (time: number) => number, time: number): number {
  let reach = 1000;
  for (; nextDue(time - reach) > time; reach *= 4) if (reach > time) return time;
  let due = nextDue(time - reach);
  let upperBound = time;
  while (nextDue(due) <= time) {
    const middle = Math.floor((due + upperBound) / 2);
    const isInUpperHalf = nextDue(middle) <= time;
    if (!isInUpperHalf) upperBound = middle;
    due = nextDue(isInUpperHalf ? middle : due);
  }
  return due;
}

/** Intervals have no common phase, so a firing runs if about a whole period has passed since the last run. */
export function intervalTimetable(period: number): Timetable {
  return {
    text: `every ${period} ms`,
    followsLocalClock: false,
    nextDue: (time) => time + period,
    tickOf: (time) => time,
    dueBetween(after, until) {
      // The replica whose turn it is may fire up to a period late.
      const count = Math.floor((until - after - Math.max(period, GRACE)) / period);
      return count > 0 ? [after + period, after + count * period] : undefined;
    },
    claim(ran, time, now) {
      const last = ran.at(-1)?.[1] ?? -Infinity;
      // Written by a broken clock.
      if (last > now + MAX_CLOCK_SKEW + period) return [[time, time]];
      if (time < last + period * (1 - INTERVAL_JITTER)) return undefined;
      // An early run counts as on time, or many replicas would raise the rate.
      const slot = Math.max(time, last + period);
      return [[slot, slot]];
    },
  };
}
