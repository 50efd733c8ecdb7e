import { type Contestant, CONTESTANTS, type Family, familyOf } from '../contestants';
import type { Figures } from '../figures';
import type { Result } from '../harness/rounds';
import { formatNumber } from './format';

const COLORS: Record<Family, string> = {
  ours: '#0072b2',
  'ours-tls': '#56b4e9',
  curator: '#e69f00',
  bare: '#999999',
  'redis-semaphore': '#cc79a7',
  murlock: '#cc79a7',
};
const PANEL = { width: 500, labelWidth: 180, barWidth: 170, rowHeight: 19, titleHeight: 40 };
const MARGIN = 16;
const HEADER_HEIGHT = 30;
const COLUMNS = 2;

/** A panel of bars for each workload. Each has a linear scale of its own, since the rates span three powers of ten. */
export function drawChart(heading: string, results: Result[]): string {
  const panelHeight = PANEL.titleHeight + PANEL.rowHeight * Math.max(...results.map(({ medians }) => medians.size));
  const width = 2 * MARGIN + COLUMNS * PANEL.width;
  const height = MARGIN + HEADER_HEIGHT + panelHeight * Math.ceil(results.length / COLUMNS);
  const panels = results.map((result, index) => {
    const x = MARGIN + PANEL.width * (index % COLUMNS);
    const y = HEADER_HEIGHT + panelHeight * Math.floor(index / COLUMNS);
    return `<g transform="translate(${x} ${y})">\n${drawPanel(result)}\n</g>`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#222222">
<title>${heading}</title>
<rect width="${width}" height="${height}" fill="#ffffff"/>
<text x="${MARGIN}" y="26" font-size="15" font-weight="bold">${heading}</text>
${panels.join('\n')}
</svg>
`;
}

function drawPanel({ workload, medians }: Result): string {
  const fastest = Math.max(1, ...[...medians.values()].map(({ rate }) => rate!));
  const bars = [...medians].map(([{ contestant }, figures], index) =>
    drawBar(contestant!, figures, figures.rate! / fastest, PANEL.titleHeight + index * PANEL.rowHeight),
  );
  const title = workload.setups[0] === 'loopback' ? `${workload.title} (loopback)` : workload.title;
  return [`<text y="${PANEL.titleHeight - 10}" font-weight="bold">${title}</text>`, ...bars].join('\n');
}

function drawBar(contestant: Contestant, { rate, p99 }: Figures, fraction: number, y: number): string {
  const length = Math.max(1, Math.round(fraction * PANEL.barWidth));
  const baseline = y + 11;
  return [
    `<text x="${PANEL.labelWidth - 6}" y="${baseline}" text-anchor="end">${CONTESTANTS[contestant].label}</text>`,
    `<rect x="${PANEL.labelWidth}" y="${y}" width="${length}" height="14" fill="${COLORS[familyOf(contestant)]}"/>`,
    `<text x="${PANEL.labelWidth + length + 5}" y="${baseline}">${formatNumber(rate!)} (p99 ${formatNumber(p99!)} ms)</text>`,
  ].join('');
}
