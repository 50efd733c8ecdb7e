import fc from 'fast-check';
import { expect, it } from 'vitest';
import { History } from '../../lib/jobs/history';
import {
  type JobRecord,
  jobRecordPath,
  parseJobRecord,
  parseSharedRecord,
  sharedRecordPath,
} from '../../lib/jobs/tick-record';
import { cronTimetable, intervalTimetable, type Span, type Timetable } from '../../lib/jobs/timetable';

const every = (period: number) => cronTimetable('test', (time) => (Math.floor(time / period) + 1) * period);
const [MINUTE, YEAR] = [60_000, 365 * 86_400_000];

/** The firings that run. */
function play(timetable: Timetable, firings: number[], ran: Span[] = []) {
  return firings.filter((time) => {
    const next = timetable.claim(ran, time, time);
    if (next) ran = next;
    return next;
  });
}

it('runs each tick that any replica fires exactly once, whatever their skews, jitter and lifetimes', () => {
  const replica = fc.record({
    skew: fc.integer({ min: -30 * MINUTE, max: 30 * MINUTE }),
    from: fc.nat(100),
    ticks: fc.nat(100),
    jitter: fc.array(fc.nat(MINUTE - 1), { minLength: 7, maxLength: 7 }),
  });
  fc.assert(
    fc.property(fc.array(replica, { maxLength: 6 }), (replicas) => {
      const firings = replicas
        .flatMap(({ skew, from, ticks, jitter }) =>
          Array.from({ length: ticks }, (_, index) => ({ skew, local: (from + index) * MINUTE + jitter[index % 7]! })),
        )
        .sort((a, b) => a.local - a.skew - (b.local - b.skew))
        .map(({ local }) => local + YEAR);
      const tickOf = (time: number) => Math.floor(time / MINUTE);
      expect(play(every(MINUTE), firings).map(tickOf)).toEqual([...new Set(firings.map(tickOf))]);
    }),
    { seed: 1, numRuns: 200 },
  );
});

it('keeps the record small, and repeats no tick when it drops old gaps', () => {
  const firings = Array.from({ length: 100 }, (_, index) => index * 2000);
  const ran = firings.reduce<Span[]>((spans, time) => every(1000).claim(spans, time, time)!, []);
  expect(ran).toHaveLength(32);
  expect(play(every(1000), firings, ran)).toEqual([]);
});

it('follows a new expression at once', () => {
  const ran = every(1440 * MINUTE).claim([], 5, 5)!;
  expect(play(every(MINUTE), [MINUTE + 5, MINUTE + 9], ran)).toEqual([MINUTE + 5]);
});

it.each([every(MINUTE), intervalTimetable(MINUTE)])('is not blocked by a run from years ahead', (timetable) => {
  expect(play(timetable, [MINUTE, MINUTE + 5, 2 * MINUTE], [[0, 3 * YEAR]])).toEqual([MINUTE, 2 * MINUTE]);
});

it.each([every(MINUTE), intervalTimetable(MINUTE)])(
  'repeats no tick for a firing that waited for hours',
  (timetable) => {
    const now = 300 * MINUTE;
    expect(timetable.claim([[5, now]], 9, now)).toBeUndefined();
    const later: Span[] = [[now, now]];
    expect(play(timetable, [now + 9], timetable.claim(later, 9, now) ?? later)).toEqual([]);
  },
);

it('runs an interval about once a period, whatever the phases', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(999), { minLength: 1, maxLength: 30 }), (phases) => {
      const firings = phases.flatMap((phase) =>
        Array.from({ length: 100 }, (_, n) => phase + n * 1000 + ((n * 7) % 20)),
      );
      const runs = play(
        intervalTimetable(1000),
        firings.sort((a, b) => a - b),
      );
      expect([100, 101]).toContain(runs.length);
    }),
    { seed: 1, numRuns: 100 },
  );
});

it('finds the due time of a firing, however uneven the expression', () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.integer({ min: 1, max: 1e8 }), { minLength: 1 }), fc.nat(1e11), (seconds, offset) => {
      const dues = seconds.map((second) => 40 * YEAR + second * 1000).sort((a, b) => a - b);
      const timetable = cronTimetable('test', (time) => dues.find((due) => due > time) ?? Infinity);
      const time = dues[0]! + offset;
      expect([time, ...dues].map((firing) => timetable.tickOf(firing))).toEqual([
        dues.findLast((due) => due <= time),
        ...dues,
      ]);
    }),
    { seed: 1, numRuns: 100 },
  );
});

/** Runs a tick at each of the times, and gives the due times that are reported as missed. */
function missedAmong(timetable: Timetable, period: number, firings: { time: number; now: number }[]) {
  const record = { timetable: timetable.text, since: 0, ran: [], accounted: [] } as unknown as JobRecord;
  return firings.flatMap(({ time, now }) => {
    const history = new History(record, undefined, timetable);
    if (!history.hasRun(time, now)) history.addTick(time, now);
    history.noteMissed(now);
    return history.findings.missed.flatMap(([first, last]) =>
      Array.from({ length: (last - first) / period + 1 }, (_, index) => first + index * period),
    );
  });
}

it.each([every(MINUTE), intervalTimetable(MINUTE)])('reports each tick that nobody ran once: $text', (timetable) => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(200), { minLength: 1, maxLength: 100 }), (ticks) => {
      ticks.sort((a, b) => a - b);
      const firings = ticks.map((tick) => ({ time: YEAR + tick * MINUTE, now: YEAR + tick * MINUTE + 9 }));
      const expected = Array.from({ length: ticks.at(-1)! }, (_, tick) => tick).filter(
        (tick) => tick > ticks[0]! && !ticks.includes(tick),
      );
      // An interval's replica may be a whole period late, so the last turn before each run is in doubt.
      const sure = timetable.followsLocalClock ? expected : expected.filter((tick) => !ticks.includes(tick + 1));
      const missed = missedAmong(timetable, MINUTE, firings).map((time) => (time - YEAR) / MINUTE);
      expect(missed).toEqual(expected.filter((tick) => sure.includes(tick) || missed.includes(tick)));
    }),
    { seed: 1, numRuns: 100 },
  );
});

it('reports nothing when a replica whose clock is ahead joins the others', () => {
  const firings = Array.from({ length: 20 }, (_, tick) => YEAR + tick * MINUTE + 5).flatMap((now, tick) => [
    { time: now, now },
    ...(tick > 2 ? [{ time: now + 5 * MINUTE, now }] : []),
  ]);
  expect(missedAmong(every(MINUTE), MINUTE, firings)).toEqual([]);
});

it('reads the stored format, and refuses what it cannot read', () => {
  expect(sharedRecordPath('/locks', 'a#b', 'Jobs.run')).toBe('/locks/.ticks/a%23b#Jobs.run');
  expect(jobRecordPath('/locks', ['a', 'b'], 'Jobs.run')).toBe('/locks/.ticks/681f24774ef852de56b17cf1d8e09059');
  expect(() => parseJobRecord('/p', '{"v":1,"ran":[]}')).toThrow('The tick record /p is damaged');
  const record = parseSharedRecord('/p', '{"v":1,"ran":[[1,2]],"holder":{"node":"/locks/a","czxid":7}}');
  expect(record).toEqual({ v: 1, ran: [[1, 2]], holder: { node: '/locks/a', czxid: 7 } });
  for (const data of ['{', 'null', '{"v":2,"ran":[]}', '{"v":1,"ran":[["x",1]]}']) {
    expect(() => parseSharedRecord('/p', data)).toThrow('The tick record /p is damaged');
  }
});
