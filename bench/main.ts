import { plan, PROFILE_FOLDER, runSetup, type SetupReport } from './harness/setup';
import { parseOptions, USAGE } from './options';
import { writePage } from './report/page';
import { targetTable } from './report/tables';
import { SETUP_NAMES, SETUPS } from './setups';
import { judge } from './targets';

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) return console.log(USAGE);

  const reports: SetupReport[] = [];
  for (const setup of SETUP_NAMES) {
    const workloads = plan(setup, options);
    if (workloads.length === 0) continue;
    console.log(`\n# ${SETUPS[setup].title}\n`);
    reports.push(await runSetup(setup, workloads, options));
  }
  if (reports.length === 0) throw new Error('None of these contestants takes part in these workloads and setups');

  for (const { setup, results } of reports) {
    console.log(`\n# Targets: ${SETUPS[setup].title.toLowerCase()}\n\n${targetTable(judge(results))}`);
  }
  if (options.profile) console.error(`\nThe profiles are in .cache/${PROFILE_FOLDER}`);
  if (options.write) console.error(`\nWrote ${await writePage(reports, options)}`);
  console.error(`\nDone in ${Math.round(process.uptime())} s`);
}

main().catch((error: Error) => {
  console.error(`\n${error.message}`);
  process.exit(1);
});
