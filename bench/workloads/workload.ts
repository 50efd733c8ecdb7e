import type { Contestant } from '../contestants';
import type { Figures, Metric } from '../figures';
import type { Arena } from '../harness/arena';

/** One table of the report. */
export interface Workload {
  name: string;
  title: string;
  columns: Metric[];
  rows: Row[];
  /** Each row gets a short run first, which does not count. */
  isRehearsed?: boolean;
  /** It says little about the servers, so only the first setup runs it. */
  runsOnce?: boolean;
}

export interface Row {
  contestant: Contestant;
  /** Tells apart the rows of one contestant. */
  variant?: string;
  /** How many of the arena's workers it uses. */
  pooledProcesses?: number;
  /** It waits for a timeout, so it can run beside other such rows. */
  isMostlyIdle?: boolean;
  measure(arena: Arena, seconds: number): Promise<Figures>;
}
