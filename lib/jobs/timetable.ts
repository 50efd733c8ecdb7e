/** The first and the last firing of a run of consecutive ticks, in epoch milliseconds. */
export type Span = [first: number, last: number];

/** Decides from the ticks that have run whether a firing is a new one. */
export interface Timetable {
  /** Whether a firing's time is read off the replica's clock. If not, only ZooKeeper's clock counts. */
  readonly followsLocalClock: boolean;
  /**
   * The spans with the tick that fired at `time` added, or `undefined` if that tick has run.
   *
   * @param now Can be much later than `time`, as a firing may wait for the lock without limit.
   */
  claim(ran: readonly Span[], time: number, now: number): Span[] | undefined;
}

/** A replica whose clock is further than this from ZooKeeper's goes by ZooKeeper's. */
export const MAX_CLOCK_SKEW = 3_600_000;
const MAX_SPANS = 32;
const INTERVAL_JITTER = 0.1;

/**
 * Two firings are the same tick if no due time lies between them. The last run alone would not do: a replica whose
 * clock is ahead would, on joining, make the others skip the ticks in between.
 *
 * @param nextDue The first due time after the given time.
 */
export function cronTimetable(nextDue: (time: number) => number): Timetable {
  return {
    followsLocalClock: true,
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

/** Intervals have no common phase, so a firing runs if about a whole period has passed since the last run. */
export function intervalTimetable(period: number): Timetable {
  return {
    followsLocalClock: false,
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
