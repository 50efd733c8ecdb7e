import { readFileSync, writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import type { SetupReport } from '../harness/setup';
import type { Options } from '../options';
import { judge } from '../targets';
import { MAIN_RACES } from '../workloads/races';
import { drawChart } from './chart';
import { describeHardware } from './environment';
import { describeSetup } from './format';
import { resultTable, targetTable } from './tables';

export const PAGE = 'docs/benchmarks.md';
const CHART = 'benchmarks.svg';
const GENERATED = /(?<=<!-- results:start -->).*(?=<!-- results:end -->)/s;

/** Replaces what lies between the page's markers, and draws the chart of the first setup. */
export async function writePage(reports: SetupReport[], options: Options): Promise<void> {
  const page = readFileSync(PAGE, 'utf8');
  if (!GENERATED.test(page)) throw new Error(`${PAGE} lacks its results:start and results:end comments`);

  const first = reports[0]!;
  const charted = first.results.filter(({ workload }) => MAIN_RACES.some(({ name }) => name === workload.name));
  const heading = `Locks per second, ${describeSetup(first.servers).toLowerCase()} (each panel has its own scale)`;
  if (charted.length > 0) writeFileSync(`docs/${CHART}`, drawChart(heading, charted));

  const generated = [
    '## Results',
    ...(charted.length > 0 ? [`![${heading}](${CHART})`] : []),
    [
      `- Hardware: ${describeHardware()}.`,
      `- Versions: ${first.versions}.`,
      `- Rounds: ${options.rounds}, with runs of ${options.seconds} s.`,
    ].join('\n'),
    ...reports.flatMap(({ servers, results }) => [
      `### Targets: ${describeSetup(servers).toLowerCase()}`,
      targetTable(judge(results)),
    ]),
    ...reports.flatMap(({ servers, results }) => [`### ${describeSetup(servers)}`, ...results.map(resultTable)]),
  ];
  const text = page.replace(GENERATED, () => `\n\n${generated.join('\n\n')}\n\n`);
  writeFileSync(PAGE, await format(text, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
}
