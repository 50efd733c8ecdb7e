import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import type { SetupReport } from '../harness/setup';
import type { Options } from '../options';
import { SETUPS } from '../setups';
import { judge } from '../targets';
import { drawChart } from './chart';
import { describeHardware } from './environment';
import { resultTable, targetTable } from './tables';

const PAGE = 'benchmark-results.md';
const CHART = 'benchmarks.svg';
const CHART_HEADING = 'Locks per second and p99 wait, with one server (each panel has its own scale)';
const CHARTED = ['10ms-8x1', '2ms-3x1', '2ms-3x16', '2ms-new-64', 'new-1', 'one-1', '3x16', '8x1'];

/** Writes the results page and its chart, and returns the page's path. */
export async function writePage(reports: SetupReport[], { folder, rounds, seconds, size }: Options): Promise<string> {
  const charted = reports
    .filter(({ setup }) => setup !== 'ensemble')
    .flatMap(({ results }) => results.filter(({ workload }) => CHARTED.includes(workload.name)));
  if (charted.length > 0) writeFileSync(join(folder, CHART), drawChart(CHART_HEADING, charted));

  const paragraphs = [
    '# Benchmark results',
    '`npm run bench -- --write` generates this page. [Benchmarks](benchmarks.md) has the method and the conclusions.',
    [
      `- Hardware: ${describeHardware()}.`,
      `- Versions: ${[...new Set(reports.flatMap(({ versions }) => versions))].join(', ')}.`,
      `- Options: \`--rounds ${rounds} --seconds ${seconds} --size ${size}\`.`,
    ].join('\n'),
    ...(charted.length > 0 ? [`![${CHART_HEADING}](${CHART})`] : []),
    ...reports.flatMap(({ setup, results }) => [
      `## ${SETUPS[setup].title}`,
      targetTable(judge(results)),
      ...results.map(resultTable),
    ]),
  ];
  const filepath = join(folder, PAGE);
  writeFileSync(filepath, await format(paragraphs.join('\n\n'), { ...(await resolveConfig(filepath)), filepath }));
  return filepath;
}
