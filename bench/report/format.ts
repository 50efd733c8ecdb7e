const NUMBER = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

export function formatNumber(value: number): string {
  return NUMBER.format(value);
}

/** Aligned, so that a terminal can show it as it is. */
export function markdownTable(headings: string[], rows: string[][], textColumns: number): string {
  const widths = headings.map((heading, column) =>
    Math.max(3, heading.length, ...rows.map((row) => row[column]!.length)),
  );
  const rule = widths.map((width, column) => (column < textColumns ? '' : ':').padStart(width, '-'));
  const pad = (cell: string, column: number): string =>
    column < textColumns ? cell.padEnd(widths[column]!) : cell.padStart(widths[column]!);
  return [headings, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n');
}
