/** Everything that the benchmark measures, with its column heading. */
export const METRICS = {
  rate: 'Locks/s',
  p50: 'p50 ms',
  p99: 'p99 ms',
  longestWait: 'Longest ms',
  farWait: 'Longest ms, far caller',
  tripsToEnter: 'Round trips',
  tripsToHandOver: 'Round trips',
  mostWaiting: 'Most waiting',
  waitingAtEnd: 'Waiting at the end',
  recovery: 'Drained after s',
  gaveUp: 'Timed out',
  folders: 'Folders',
  shares: 'Shares %',
  held: 'Held %',
  requests: 'Requests/lock',
  cost: 'µs/lock',
  responses: 'Responses/s',
  time: 'Time ms',
  memory: 'Memory MB',
  bytesEach: 'Bytes each',
  childRss: 'Child RSS MB',
} as const;

export type Metric = keyof typeof METRICS;
export type ScalarMetric = Exclude<Metric, 'shares'>;

/** `shares` has each process's percentage of the locks, smallest first. */
export type Figures = Partial<Record<ScalarMetric, number>> & { shares?: number[] };

/** The nearest-rank percentile of sorted values, or NaN if there are none. */
export function percentile(sorted: Float64Array, percent: number): number {
  return sorted[Math.ceil((sorted.length * percent) / 100) - 1] ?? NaN;
}

export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function medianFigures(rounds: Figures[]): Figures {
  const { shares, ...scalars } = rounds[0]!;
  const medians: Figures = { shares: shares?.map((_, rank) => median(rounds.map((round) => round.shares![rank]!))) };
  for (const metric of Object.keys(scalars) as ScalarMetric[]) {
    medians[metric] = median(rounds.map((round) => round[metric]!));
  }
  return medians;
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}
