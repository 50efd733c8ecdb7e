import { cacheFolder } from '../../scripts/zookeeper/cache';
import { familyOf, usesRedis } from '../contestants';
import type { Options } from '../options';
import { installPeers } from '../peers/install';
import { describeVersions } from '../report/environment';
import { resultTable } from '../report/tables';
import { WORKLOADS } from '../workloads';
import type { Row, Workload } from '../workloads/workload';
import { Arena, type ServerCount } from './arena';
import { proveExclusionCheck, warmUp } from './preparation';
import { type Result, runRounds } from './rounds';

export interface SetupReport {
  servers: ServerCount;
  versions: string;
  results: Result[];
}

export const PROFILE_FOLDER = 'bench/profiles';

/** The chosen workloads with their chosen rows. A later setup leaves out what its servers would not change. */
export function plan(servers: ServerCount, options: Options): Workload[] {
  const isFirst = servers === options.setups[0];
  const isChosen = ({ contestant }: Row): boolean =>
    options.contestants.includes(contestant) && (isFirst || !usesRedis(familyOf(contestant)));
  return WORKLOADS.filter(({ name, runsOnce }) => options.workloads.includes(name) && (isFirst || !runsOnce))
    .map((workload) => ({ ...workload, rows: workload.rows.filter(isChosen) }))
    .filter(({ rows }) => rows.length > 0);
}

/** Runs the workloads against new servers, and prints each table as it is done. */
export async function runSetup(servers: ServerCount, workloads: Workload[], options: Options): Promise<SetupReport> {
  const rows = workloads.flatMap((workload) => workload.rows);
  const families = [...new Set(rows.map(({ contestant }) => familyOf(contestant)))];
  installPeers(families);
  const arena = await Arena.open(servers, options.profile ? cacheFolder(PROFILE_FOLDER) : undefined);
  console.error(`The exclusion check fails without a lock, as it must (${await proveExclusionCheck(arena)})`);
  await warmUp(arena, rows, options.warmUp);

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
  return { servers, versions, results };
}
