import type { Contestant } from './contestants';
import type { ScalarMetric } from './figures';
import type { Result } from './harness/rounds';

/** A contestant, or a row's position where one contestant has them all. */
type RowKey = Contestant | number;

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

function speed(workload: string, ours: Contestant, peer: Contestant, atLeast?: number): Target {
  return ratio(workload, `Locks/s, ${ours} to ${peer}`, 'rate', [ours, peer], { atLeast });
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

function growth(workload: string): Target[] {
  return [
    ratio(workload, 'Time for ten times as many', 'time', [1, 0], LINEAR),
    ratio(workload, 'Memory for ten times as many', 'memory', [1, 0], LINEAR),
  ];
}

const TARGETS: Target[] = [
  speed('new-1', 'service', 'curator', 2),
  speed('new-64', 'service', 'curator', 2),
  speed('one-1', 'service', 'curator', 1),
  speed('one-1', 'service', 'floor', 0.85),
  speed('one-1', 'service', 'redis-semaphore'),
  speed('3x16', 'service', 'curator', 100),
  speed('3x16', 'service', 'redis-semaphore', 10),
  ...fairness('3x16'),
  {
    workload: '3x16-1ms',
    claim: 'Time that the lock is held',
    unit: '%',
    atLeast: 95,
    measure: (read) => read('service', 'held'),
  },
  ...fairness('3x16-1ms'),
  speed('3x1', 'fair', 'curator', 1),
  speed('3x1', 'service', 'curator', 0.8),
  speed('8x1', 'fair', 'curator', 1),
  speed('8x1', 'service', 'curator'),
  ratio('takeover', 'Time, curator to service', 'time', ['curator', 'service'], { atLeast: 100 }),
  {
    workload: 'overhead',
    claim: 'What the decorator adds',
    unit: ' µs',
    atMost: 5,
    measure: (read) => read('decorator', 'cost') - read('service', 'cost'),
  },
  ratio('fair-queue', 'A hand-over with ten times the waiters', 'cost', [1, 0], {}),
  ...growth('waiters'),
  {
    workload: 'waiters',
    claim: 'Memory for a waiter',
    unit: ' B',
    atMost: 2000,
    measure: (read) => read(1, 'bytesEach'),
  },
  ...growth('held'),
  {
    workload: 'held',
    claim: 'Child RSS with the most locks held',
    unit: ' MB',
    atMost: 70,
    measure: (read) => read(1, 'childRss'),
  },
  {
    workload: 'boot',
    claim: 'What the module adds',
    unit: ' ms',
    atMost: 200,
    measure: (read) => read(0, 'time') - read(1, 'time'),
  },
  {
    workload: 'http',
    claim: 'What the lock adds at p50',
    unit: ' ms',
    measure: (read) => read(0, 'p50') - read(1, 'p50'),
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
    const figures = [...medians].find(([{ contestant }], position) => key === contestant || key === position)?.[1];
    if (metric !== 'shareOfEqual') return figures?.[metric] ?? NaN;
    return figures?.shares ? (figures.shares[0]! * figures.shares.length) / 100 : NaN;
  };
}
