import type { Contestant } from '../contestants';
import type { Figures, Metric } from '../figures';
import type { Arena } from '../harness/arena';
import type { SetupName } from '../setups';

/** One table of the report. */
export interface Workload {
  name: string;
  title: string;
  /** Where it runs, the most telling setup first. */
  setups: SetupName[];
  columns: Metric[];
  rows: Row[];
  /** Each row gets a short run first, which does not count. */
  isRehearsed?: boolean;
  /** One round only: it is long, and its result hardly depends on the machine's noise. */
  hasOneRound?: boolean;
}

export interface Effort {
  /** The length of an ordinary run. */
  seconds: number;
  /** Scales the numbers of processes, waiters and names, and the long hold. The titles are true at 1. */
  size: number;
}

export interface Row {
  /** None for a row that measures the benchmark itself. */
  contestant?: Contestant;
  /** Tells apart the rows of one contestant. */
  variant?: string;
  /** How many of the arena's workers it uses. */
  pooledProcesses?: number;
  /** It waits for a timeout, so it can run beside other such rows. */
  isMostlyIdle?: boolean;
  measure(arena: Arena, effort: Effort): Promise<Figures>;
}

/** Two of something stay two, so that there is still contention. */
export function scaled(count: number, size: number): number {
  return Math.max(Math.min(count, 2), Math.round(count * size));
}
