import { describe, expect, it } from 'vitest';
import { check } from '../chaos/checker';
import { CounterStore } from '../chaos/counter-store';
import type { Event, Mode } from '../chaos/history';
import { countOverlappingFaults, explain } from '../chaos/report';

interface Details {
  names?: string[];
  mode?: Mode;
  grantedAt?: number;
  toldAt?: number;
  token?: number;
  tick?: number;
}

let holds = 0;

function hold(by: string, from: number, until: number | undefined, details: Details = {}): Event[] {
  const { names = ['x'], mode = 'exclusive', grantedAt = from, toldAt, token, tick } = details;
  const hold = holds++;
  const events: Event[] = [{ type: 'begin', at: from, by, hold, names, mode, grantedAt }];
  if (token !== undefined) events.push({ type: 'token', at: from, by, hold, token: String(token) });
  if (tick !== undefined) events.push({ type: 'tick', at: from, by, hold, tick });
  if (toldAt !== undefined) events.push({ type: 'told', at: toldAt, by, hold, reason: 'expired' });
  if (until !== undefined) events.push({ type: 'end', at: until, by, hold, wasTold: toldAt !== undefined });
  return events;
}

const frozen = (by: string, since: number, at: number): Event => ({ type: 'thawed', by, since, at });
const killed = (target: string, at: number): Event => ({ type: 'killed', by: 'suite', target, at });
const fault = (fault: string, target: string, at: number): Event => ({ type: 'fault', by: 'suite', fault, target, at });
const during = (name: string, target: string, from: number, until: number): Event[] => [
  fault(name, target, from),
  { type: 'healed', by: 'suite', fault: name, target, at: until },
];
const inOrder = (...parts: (Event | Event[])[]) => parts.flat().sort((a, b) => a.at - b.at);
const failed = (...parts: (Event | Event[])[]) => check(inOrder(...parts)).violations.map(({ check }) => check);

describe('overlaps', () => {
  it('accepts holds that follow each other, or have different names', () => {
    expect(failed(hold('A', 0, 10), hold('B', 11, 20), hold('C', 5, 15, { names: ['y'] }))).toEqual([]);
  });

  it('finds two holders, in one process or two', () => {
    expect(failed(hold('A', 0, 10), hold('B', 9.999, 20))).toEqual(['overlap']);
    expect(failed(hold('A', 0, 10), hold('A', 5, 6))).toEqual(['overlap']);
  });

  it('excuses a holder that was told before the next began, and not one told after', () => {
    expect(failed(hold('A', 0, 20, { toldAt: 9 }), hold('B', 10, 30))).toEqual([]);
    expect(failed(hold('A', 0, 20, { toldAt: 10.001 }), hold('B', 10, 30))).toEqual(['overlap']);
  });

  it('excuses a frozen holder that is told as soon as it runs', () => {
    const verdict = check(inOrder(hold('A', 0, 900, { toldAt: 499 }), frozen('A', 5, 500), hold('B', 300, 310)));
    expect(verdict).toMatchObject({ violations: [], excusedOverlaps: 1 });
  });

  it('does not excuse one that carries on after the freeze', () => {
    expect(failed(hold('A', 0, 900), frozen('A', 5, 500), hold('B', 300, 310))).toEqual(['overlap']);
  });

  it('does not excuse a freeze at another time or of another process', () => {
    expect(failed(hold('A', 0, 499), frozen('A', 301, 500), hold('B', 300, 310))).toEqual(['overlap']);
    expect(failed(hold('A', 0, 499), frozen('B', 5, 500), hold('B', 300, 310))).toEqual(['overlap']);
  });

  it.each(['pause the child', 'black-hole the link'])('does not excuse the fault "%s"', (name) => {
    expect(failed(hold('A', 0, 900), fault(name, 'A', 5), hold('B', 300, 310))).toEqual(['overlap']);
  });

  it('ends a hold when its process is killed, and not before', () => {
    expect(failed(hold('A', 0, undefined), killed('A', 10), hold('B', 11, 20))).toEqual([]);
    expect(failed(killed('A', 10), hold('A', 10.1, undefined), hold('B', 11, 20))).toEqual([]);
    expect(failed(hold('A', 0, undefined), killed('A', 12), hold('B', 11, 20))).toEqual(['overlap']);
  });

  it('excuses a freeze between the last check and the handler, but not a grant made after the freeze', () => {
    const others = [...hold('B', 300, 600), frozen('A', 5, 500)];
    expect(failed(others, hold('A', 498, 499, { grantedAt: 6 }))).toEqual([]);
    expect(failed(others, hold('A', 498, 499, { grantedAt: 497 }))).toEqual(['overlap']);
  });

  it.each<[Mode[], string[]]>([
    [['shared', 'shared', 'shared'], []],
    [['shared', 'exclusive'], ['overlap']],
    [['exclusive', 'shared'], ['overlap']],
    [[2, 2], []],
    [[2, 2, 2], ['overlap']],
    [['shared', 2], ['overlap']],
    [[2, 'exclusive'], ['overlap']],
  ])('judges %j side by side', (modes, expected) => {
    expect(failed(...modes.map((mode, index) => hold(`P${index}`, index, 10, { mode })))).toEqual(expected);
  });

  it('counts a hold of several names under each', () => {
    expect(failed(hold('A', 0, 10, { names: ['w', 'x'] }), hold('B', 5, 6))).toEqual(['overlap']);
  });
});

describe('tokens', () => {
  it.each([
    [6, []],
    [5, ['token']],
    [4, ['token']],
  ])('judges %i after 5', (token, expected) => {
    expect(failed(hold('A', 0, 1, { token: 5 }), hold('B', 2, 3, { token }))).toEqual(expected);
  });

  it('compares each name of a hold, and no other', () => {
    const first = hold('A', 0, 1, { names: ['w', 'x'], token: 5 });
    expect(failed(first, hold('B', 2, 3, { token: 4 }))).toEqual(['token']);
    expect(failed(first, hold('B', 2, 3, { names: ['y'], token: 4 }))).toEqual([]);
  });

  it('lets a handler that began late have an older token, but not the same', () => {
    const next = hold('B', 2, 3, { token: 5 });
    expect(failed(next, hold('A', 500, 501, { grantedAt: 1, token: 4 }))).toEqual([]);
    expect(failed(next, hold('A', 500, 501, { grantedAt: 1, token: 5 }))).toEqual(['token']);
  });
});

describe('counters', () => {
  /** Each step is a writer's token; a writer reads at its first step and writes at its second. */
  function play(...steps: string[]) {
    const history: Event[] = [];
    const store = new CounterStore((fact) => history.push({ ...fact, at: history.length, by: 'suite' }));
    const writes = new Map<string, () => void>();
    for (const writer of steps) {
      const token = String(parseInt(writer));
      if (writes.has(writer)) writes.get(writer)!();
      else {
        const { fenced, unfenced } = store.read('x', token);
        writes.set(writer, () => store.write(writer, 'x', token, { fenced: fenced + 1, unfenced: unfenced + 1 }));
      }
    }
    return check(history);
  }

  it('accepts writers that take turns', () => {
    expect(play('1', '1', '2', '2')).toMatchObject({ violations: [], acceptedWrites: 2, unfencedLosses: 0 });
  });

  it('refuses a late write, which costs the control its updates', () => {
    expect(play('1', '2', '2', '3', '3', '1')).toMatchObject({ violations: [], refusedWrites: 1, unfencedLosses: 2 });
  });

  it("refuses a write that lands between a successor's read and write", () => {
    expect(play('1', '2', '1', '2')).toMatchObject({ violations: [], refusedWrites: 1, unfencedLosses: 1 });
  });

  it('finds the update that is lost when two writers have one token', () => {
    expect(play('1a', '1b', '1a', '1b').violations).toMatchObject([{ check: 'counter' }]);
  });
});

describe('deletions', () => {
  const deleted: Event = { type: 'lost', at: 0, by: 'A', name: 'x', reason: 'its node was deleted by someone else' };
  const states = (...list: string[]) =>
    list.map((state, index): Event => ({ type: 'connection', at: index + 1, by: 'A', state, detail: '' }));

  it('finds a node that went while its session lived', () => {
    expect(failed(deleted)).toEqual(['deletion']);
    expect(failed(deleted, states('disconnected', 'connected', 'expired'))).toEqual(['deletion']);
  });

  it('accepts one that may have gone with its session', () => {
    expect(failed(deleted, states('disconnected', 'expired', 'connected'))).toEqual([]);
    expect(failed(deleted, killed('A', 1))).toEqual([]);
  });
});

describe('ticks', () => {
  const ran = (by: string, tick: number, at = tick) => hold(by, at, at + 10, { tick });
  const cutOff = (by: string, tick: number, at = tick) => hold(by, at, at + 10, { tick, toldAt: at + 5 });
  const reported = (first: number, last: number, attempt?: number): Event => ({
    type: 'reported',
    at: 2900,
    by: 'C',
    job: 'x',
    first,
    last,
    attempt,
  });
  const skipped: Event = { type: 'skipped', at: 2001, by: 'A', job: 'x', tick: 2000, cause: 'stillRunning' };
  const held = (since: number, at: number): Event => ({ type: 'job released', at, by: 'C', job: 'x', since });
  const otherJobRuns = (count: number) =>
    Array.from({ length: count }, (_, index) => 2100 + index * 100).flatMap((tick) =>
      hold('D', tick, tick + 10, { names: ['y'], tick }),
    );
  /** Ticks 1000 and 3000 go well. Each test says what became of tick 2000. */
  const around = (isInsistent: boolean): Event[] => [
    {
      type: 'jobs',
      at: 0,
      by: 'suite',
      wallClock: 0,
      jobs: [{ name: 'x', period: 1000, offset: 0, longestRun: 10, isInsistent }],
    },
    ...ran('C', 1000),
    ...ran('C', 3000),
    { type: 'ticks settled', at: 4000, by: 'suite', until: 4000 },
  ];

  it.each<[string, (Event | Event[])[], string[]]>([
    ['ran once', [ran('A', 2000)], []],
    ['ran twice', [ran('A', 2000), ran('B', 2000, 2100)], ['tick']],
    ['was repeated after a loss', [cutOff('A', 2000), reported(2000, 2000, 1), ran('B', 2000, 2100)], ['tick']],
    ['was missed in silence', [], ['tick']],
    ['was missed and reported', [reported(2000, 2000)], []],
    ['was missed, and another was reported', [reported(3000, 4000)], ['tick']],
    ['was skipped during the last run', [skipped, held(1000, 2100)], []],
    ['was skipped with the lock free', [skipped, held(1000, 1100)], ['tick']],
    ['fell due during the last run in silence', [held(1000, 2100)], ['tick']],
    ['was cut off in silence', [cutOff('A', 2000)], ['tick']],
    ['was cut off and reported', [cutOff('A', 2000), reported(2000, 2000, 1)], []],
    ['was cut off, and reported as missed', [cutOff('A', 2000), reported(2000, 2000)], ['tick']],
    ['died in silence', [hold('A', 2000, undefined, { tick: 2000 }), killed('A', 2005)], ['tick']],
    ['may have lost its report to a kill', [cutOff('A', 2000), killed('B', 2500)], []],
    ['was cut off in silence, long before a kill', [cutOff('A', 2000), killed('B', 3500)], ['tick']],
  ])('judges a tick that %s', (_, events, expected) => {
    expect(failed(around(false), ...events)).toEqual(expected);
  });

  it.each<[string, (Event | Event[])[], string[]]>([
    ['was repeated after a loss', [cutOff('A', 2000), ran('B', 2000, 2100)], []],
    ['was cut off and only reported', [cutOff('A', 2000), reported(2000, 2000, 1)], ['tick']],
    ['was missed and only reported', [reported(2000, 2000), otherJobRuns(7)], ['tick']],
    ['was missed while other jobs could hardly run either', [otherJobRuns(6)], []],
    ['used up its attempts', [cutOff('A', 2000), reported(2000, 2000, 3)], []],
    ['had a fourth attempt', [2000, 2100, 2200, 2300].map((at) => cutOff('A', 2000, at)), ['tick']],
  ])('judges an insistent tick that %s', (_, events, expected) => {
    expect(failed(around(true), ...events)).toEqual(expected);
  });
});

it('counts faults as overlapping only if they meet on one replica, or with one on the ensemble', () => {
  const count = (other: Event[]) => countOverlappingFaults(inOrder(during('pause', 'A', 0, 10), other));
  expect(count(during('cut', 'A', 5, 15))).toBe(2);
  expect(count(during('kill the leader', 'ensemble', 5, 6))).toBe(2);
  expect(count(during('cut', 'B', 5, 15))).toBe(0);
  expect(count(during('cut', 'A', 11, 15))).toBe(0);
});

it('reports an unexpected error', () => {
  expect(failed({ type: 'error', at: 0, by: 'A', message: 'TypeError' })).toEqual(['error']);
});

it('shows the fault and the holds behind a violation, and no other lock', () => {
  const other = hold('C', 1, 2, { names: ['y'] });
  const history = inOrder(hold('A', 0, 900), other, fault('cut the link', 'A', 5), hold('B', 300, 310));
  const [, ...lines] = explain(history, check(history).violations[0]!).split('\n');
  expect(lines).toEqual([
    expect.stringMatching(/-300.000 ms +A +begin/),
    expect.stringMatching(/-295.000 ms +suite +fault +fault="cut the link"/),
    expect.stringMatching(/ 0.000 ms +B +begin/),
  ]);
});
