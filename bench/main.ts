import { plan, PROFILE_FOLDER, runSetup, type SetupReport } from './harness/setup';
import { parseOptions, USAGE } from './options';
import { describeSetup } from './report/format';
import { PAGE, writePage } from './report/page';
import { targetTable } from './report/tables';
import { judge } from './targets';

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) return console.log(USAGE);

  const reports: SetupReport[] = [];
  for (const servers of options.setups) {
    const workloads = plan(servers, options);
    if (workloads.length === 0) continue;
    console.log(`\n# ${describeSetup(servers)}\n`);
    reports.push(await runSetup(servers, workloads, options));
  }
  if (reports.length === 0) throw new Error('None of these contestants takes part in these workloads');

  for (const { servers, results } of reports) {
    console.log(`\n# Targets: ${describeSetup(servers).toLowerCase()}\n\n${targetTable(judge(results))}`);
  }
  if (options.profile) console.error(`\nThe profiles are in .cache/${PROFILE_FOLDER}`);
  if (options.write) {
    await writePage(reports, options);
    console.error(`\nWrote ${PAGE}`);
  }
  console.error(`\nDone in ${Math.round(process.uptime())} s`);
}

main().catch((error: Error) => {
  console.error(`\n${error.message}`);
  process.exit(1);
});
