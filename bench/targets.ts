import type { Contestant } from './contestants';
import type { ScalarMetric } from './figures';
import type { Result } from './harness/rounds';
import type { Row } from './workloads/workload';

/** A contestant, a variant, or both. */
type RowKey = string | [variant: string, contestant: Contestant];

/** Reads a workload's medians. A row that did not run gives NaN, which leaves its targets out. */
type Read = (row: RowKey, metric: ScalarMetric | 'shareOfEqual') => number;

interface Target {
  workload: string;
  claim: string;
  unit: string;
  atLeast?: number;
  atMost?: number;
  measure(read: Read): number;
}

export interface Verdict extends Omit<Target, 'measure'> {
  value: number;
  /** Undefined for a figure that is only reported. */
  isMet?: boolean;
}

type Bound = Pick<Target, 'atLeast' | 'atMost'>;

// For ten times the count. Exactly 10 would fail on noise, and quadratic growth gives 100.
const LINEAR: Bound = { atMost: 15 };

function ratio(workload: string, claim: string, metric: ScalarMetric, [a, b]: [RowKey, RowKey], bound: Bound): Target {
  return { workload, claim, unit: '×', ...bound, measure: (read) => read(a, metric) / read(b, metric) };
}

function limit(workload: string, claim: string, metric: ScalarMetric, row: RowKey, atMost: number, unit = ''): Target {
  return { workload, claim, unit, atMost, measure: (read) => read(row, metric) };
}

function tail(workload: string, ours: Contestant, peer: Contestant, atMost?: number): Target {
  return ratio(workload, `p99 wait, ${ours} to ${peer}`, 'p99', [ours, peer], { atMost });
}

/** A rate never stands without its tail. */
function speed(workload: string, ours: Contestant, peer: Contestant, atLeast?: number, tailAtMost?: number): Target[] {
  return [
    ratio(workload, `Locks/s, ${ours} to ${peer}`, 'rate', [ours, peer], { atLeast }),
    tail(workload, ours, peer, tailAtMost),
  ];
}

function oneRoundTrip(workload: string, metric: ScalarMetric, variant: string, ours: Contestant = 'service'): Target {
  // The count is a time divided by the latency, so one round trip measures a little above 1.
  return limit(workload, `Round trips: ${variant.toLowerCase()}, ${ours}`, metric, [variant, ours], 1.5);
}

function linkIsTrue(latency: number): Target {
  const claim = `Median round trip of the busy ${latency} ms link`;
  return limit('link', claim, 'p50', `${latency} ms, 8 at once`, latency + 0.5, ' ms');
}

function fairness(workload: string): Target[] {
  return [
    ratio(workload, 'Longest wait, service to curator', 'longestWait', ['service', 'curator'], { atMost: 2 }),
    {
      workload,
      claim: 'Smallest share to an equal share',
      unit: '×',
      atLeast: 0.5,
      measure: (read) => read('service', 'shareOfEqual'),
    },
  ];
}

function growth(workload: string, rows: [larger: RowKey, smaller: RowKey]): Target[] {
  return [
    ratio(workload, 'Time for ten times as many', 'time', rows, LINEAR),
    ratio(workload, 'Memory for ten times as many', 'memory', rows, LINEAR),
  ];
}

const BOTH_MODES: Contestant[] = ['service', 'fair'];

const TARGETS: Target[] = [
  ...[2, 10].map(linkIsTrue),
  ...['One name', 'With the token', 'Two names, with our token', '20 names'].map((variant) =>
    oneRoundTrip('trips', 'tripsToEnter', variant),
  ),
  oneRoundTrip('hand-over', 'tripsToHandOver', 'Exclusive', 'fair'),
  ...['Exclusive', 'Readers and writers', 'Two permits'].map((variant) =>
    oneRoundTrip('hand-over', 'tripsToHandOver', variant),
  ),
  ...BOTH_MODES.flatMap((ours) => [
    ...speed('10ms-8x1', ours, 'curator', 1.6, 0.7),
    ...speed('2ms-3x1', ours, 'curator'),
    tail('10ms-paused', ours, 'curator', 0.7),
    tail('10ms-open', ours, 'curator'),
    tail('2ms-open', ours, 'curator'),
  ]),
  ...speed('2ms-3x16', 'decorator', 'curator'),
  ...speed('2ms-3x16', 'fair', 'curator'),
  ...speed('2ms-new-64', 'service', 'curator'),
  ...['4 near callers', '64 near callers'].map((variant) =>
    limit('far-caller', `Longest wait beside ${variant}`, 'farWait', [variant, 'service'], 500, ' ms'),
  ),
  ...speed('new-1', 'service', 'curator', 2.2),
  ...speed('new-64', 'service', 'curator', 2.5),
  ...speed('one-1', 'service', 'curator', 1),
  ...speed('one-1', 'service', 'floor', 0.85),
  ...speed('one-1', 'service', 'redis-semaphore'),
  ...speed('3x16', 'service', 'curator', 100),
  ...speed('3x16', 'service', 'redis-semaphore', 10),
  ...fairness('3x16'),
  {
    workload: '3x16-1ms',
    claim: 'Time that the lock is held',
    unit: '%',
    atLeast: 95,
    measure: (read) => read('service', 'held'),
  },
  ...fairness('3x16-1ms'),
  ...speed('3x1', 'fair', 'curator', 1),
  ...speed('3x1', 'service', 'curator', 0.8),
  ...speed('8x1', 'fair', 'curator', 1),
  ...speed('8x1', 'service', 'curator'),
  ...speed('readers', 'service', 'curator', 1.5),
  ratio('takeover', 'Time, curator to service', 'time', ['curator', 'service'], { atLeast: 100 }),
  {
    workload: 'overhead',
    claim: 'What the decorator adds',
    unit: ' µs',
    atMost: 5,
    measure: (read) => read('decorator', 'cost') - read('service', 'cost'),
  },
  ratio('fair-queue', 'A hand-over with ten times the waiters', 'cost', ['2,000 waiters', '200 waiters'], {
    atMost: 1.2,
  }),
  limit('backlog', 'Time to drain after the long hold', 'recovery', 'fair', 12, ' s'),
  limit('folders', 'Folders left', 'folders', 'service', 0),
  ...growth('waiters', ['100,000 waiters', '10,000 waiters']),
  limit('waiters', 'Memory for a waiter', 'bytesEach', '100,000 waiters', 2500, ' B'),
  ...growth('held', ['10,000 held', '1,000 held']),
  limit('held', 'Child RSS with the most locks held', 'childRss', '10,000 held', 70, ' MB'),
  {
    workload: 'boot',
    claim: 'What the module adds',
    unit: ' ms',
    atMost: 200,
    measure: (read) => read('With the module', 'time') - read('Without it', 'time'),
  },
  {
    workload: 'http',
    claim: 'What the lock adds at p50',
    unit: ' ms',
    measure: (read) => read('With the lock', 'p50') - read('Without it', 'p50'),
  },
];

export function judge(results: Result[]): Verdict[] {
  return results.flatMap((result) =>
    TARGETS.filter(({ workload }) => workload === result.workload.name).flatMap((target) => {
      const value = target.measure(reader(result));
      const { atLeast, atMost } = target;
      const isBounded = (atLeast ?? atMost) !== undefined;
      const isMet = isBounded ? value >= (atLeast ?? -Infinity) && value <= (atMost ?? Infinity) : undefined;
      return Number.isNaN(value) ? [] : { ...target, value, isMet };
    }),
  );
}

function reader({ medians }: Result): Read {
  return (key, metric) => {
    const isWanted = ({ contestant, variant }: Row): boolean =>
      [key].flat().every((part) => part === contestant || part === variant);
    const figures = [...medians].find(([row]) => isWanted(row))?.[1];
    if (metric !== 'shareOfEqual') return figures?.[metric] ?? NaN;
    return figures?.shares ? (figures.shares[0]! * figures.shares.length) / 100 : NaN;
  };
}
