import { cacheFolder } from '../../scripts/zookeeper/cache';
import { familyOf, usesRedis } from '../contestants';
import type { Options } from '../options';
import { installPeers } from '../peers/install';
import { describeVersions } from '../report/environment';
import { resultTable } from '../report/tables';
import type { SetupName } from '../setups';
import { WORKLOADS } from '../workloads';
import type { Row, Workload } from '../workloads/workload';
import { Arena } from './arena';
import { proveExclusionCheck, warmUp } from './preparation';
import { type Result, runRounds } from './rounds';

export interface SetupReport {
  setup: SetupName;
  versions: string[];
  results: Result[];
}

export const PROFILE_FOLDER = 'bench/profiles';

/** The chosen workloads that run in this setup, with their chosen rows. */
export function plan(setup: SetupName, options: Options): Workload[] {
  const runsHere = ({ setups }: Workload): boolean =>
    options.setups ? options.setups.includes(setup) && setups.includes(setup) : setups[0] === setup;
  // Redis is one server whatever the setup, so one setup is enough for it.
  const isChosen = ({ contestant }: Row): boolean =>
    !contestant ||
    (options.contestants.includes(contestant) && (setup === 'loopback' || !usesRedis(familyOf(contestant))));
  return WORKLOADS.filter((workload) => options.workloads.includes(workload.name) && runsHere(workload))
    .map((workload) => ({ ...workload, rows: workload.rows.filter(isChosen) }))
    .filter(({ rows }) => rows.length > 0);
}

/** Runs the workloads against new servers, and prints each table as it is done. */
export async function runSetup(setup: SetupName, workloads: Workload[], options: Options): Promise<SetupReport> {
  const rows = workloads.flatMap((workload) => workload.rows);
  const families = [...new Set(rows.flatMap(({ contestant }) => (contestant ? familyOf(contestant) : [])))];
  installPeers(families);
  const arena = await Arena.open(setup, options.profile ? cacheFolder(PROFILE_FOLDER) : undefined);
  console.error(`The exclusion check fails without a lock, as it must (${await proveExclusionCheck(arena)})`);
  await warmUp(arena, rows, options);

  const results: Result[] = [];
  for (const [index, workload] of workloads.entries()) {
    process.stderr.write(
      `\n[${index + 1}/${workloads.length}, at ${Math.round(process.uptime())} s] ${workload.name} `,
    );
    const result = await runRounds(arena, workload, options);
    console.log(`\n${resultTable(result)}`);
    results.push(result);
  }
  const versions = await describeVersions(arena, families);
  // After an error the janitors do this, once the process has exited.
  await arena.close();
  return { setup, versions, results };
}
