import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parseRecord, recordPath } from '../../lib/jobs/tick-record';
import { cronTimetable, intervalTimetable, type Span, type Timetable } from '../../lib/jobs/timetable';

const every = (period: number) => cronTimetable((time) => (Math.floor(time / period) + 1) * period);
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

it('reads the stored format, and refuses what it cannot read', () => {
  expect(recordPath('/locks', 'a#b', 'Jobs.run')).toBe('/locks/.ticks/a%23b#Jobs.run');
  const record = parseRecord('/p', '{"v":1,"ran":[[1,2]],"holder":{"node":"/locks/a","czxid":7}}');
  expect(record).toEqual({ v: 1, ran: [[1, 2]], holder: { node: '/locks/a', czxid: 7 } });
  for (const data of ['{', 'null', '{"v":2,"ran":[]}', '{"v":1,"ran":[["x",1]]}']) {
    expect(() => parseRecord('/p', data)).toThrow('The tick record /p is damaged');
  }
});
