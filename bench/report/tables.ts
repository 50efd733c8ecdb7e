import { CONTESTANTS } from '../contestants';
import { type Figures, type Metric, METRICS } from '../figures';
import type { Result } from '../harness/rounds';
import type { Verdict } from '../targets';
import { formatNumber, markdownTable } from './format';

const NOTHING = '–';

export function resultTable({ workload: { name, title, columns }, medians }: Result): string {
  const isComparison = new Set([...medians.keys()].map(({ contestant }) => contestant)).size > 1;
  const rows = [...medians].map(([{ contestant, variant }, figures]) => [
    [variant, (isComparison || !variant) && CONTESTANTS[contestant!].label].filter(Boolean).join(': '),
    ...columns.map((metric) => cell(figures, metric)),
  ]);
  return `${title} (\`${name}\`):\n\n${markdownTable(['', ...columns.map((metric) => METRICS[metric])], rows, 1)}`;
}

export function targetTable(verdicts: Verdict[]): string {
  const rows = verdicts.map((verdict) => [
    `\`${verdict.workload}\``,
    verdict.claim,
    describeBound(verdict),
    formatNumber(verdict.value) + verdict.unit,
    verdict.isMet === undefined ? NOTHING : verdict.isMet ? 'yes' : '**no**',
  ]);
  return markdownTable(['Workload', 'Figure', 'Target', 'Measured', 'Met'], rows, 2);
}

function cell(figures: Figures, metric: Metric): string {
  const value = figures[metric];
  if (value === undefined) return NOTHING;
  if (Array.isArray(value)) return value.map(Math.round).join('/');
  if (Number.isNaN(value)) return NOTHING;
  return metric === 'held' || metric.startsWith('trips') ? value.toFixed(1) : formatNumber(value);
}

function describeBound({ atLeast, atMost, unit }: Verdict): string {
  if (atLeast !== undefined) return `≥ ${formatNumber(atLeast)}${unit}`;
  return atMost === undefined ? NOTHING : `≤ ${formatNumber(atMost)}${unit}`;
}
