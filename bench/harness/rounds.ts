import { type Figures, medianFigures } from '../figures';
import type { Options } from '../options';
import type { Row, Workload } from '../workloads/workload';
import type { Arena } from './arena';

export interface Result {
  workload: Workload;
  medians: Map<Row, Figures>;
}

const REHEARSAL_SECONDS = 0.2;

/** Measures the rows in turn, round after round, so that a slow spell of the machine hits them alike. */
export async function runRounds(arena: Arena, workload: Workload, options: Options): Promise<Result> {
  const { rows } = workload;
  const rounds = new Map<Row, Figures[]>(rows.map((row) => [row, []]));
  const measure = async (row: Row): Promise<void> => {
    rounds.get(row)!.push(await row.measure(arena, options));
    process.stderr.write('.');
  };

  const rehearsal = { seconds: REHEARSAL_SECONDS * options.warmUp, size: options.size };
  if (workload.isRehearsed) for (const row of rows) await row.measure(arena, rehearsal);
  const busy = rows.filter((row) => !row.isMostlyIdle);
  for (let round = 0; round < (workload.hasOneRound ? 1 : options.rounds); round++) {
    // Each round starts with another row.
    for (const index of busy.keys()) await measure(busy[(index + round) % busy.length]!);
    await Promise.all(rows.filter((row) => row.isMostlyIdle).map(measure));
  }
  return { workload, medians: new Map(rows.map((row) => [row, medianFigures(rounds.get(row)!)])) };
}
