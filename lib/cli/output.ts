import { createWriteStream } from 'node:fs';
import { ExitStatus } from './exit';

/** What a terminal would obey, reorder or hide. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

// Not process.stderr: on a full pipe it blocks, which would keep `run` from ending its command in time.
const stderr = createWriteStream('', { fd: 2, autoClose: false }).on('error', () => {});

/** A line for the person, never for the pipe. */
export function tell(message: string): void {
  stderr.write(`nestjs-zookeeper-lock: ${printable(message)}\n`);
}

export function print(text: string): void {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE') return;
    tell(error.message);
    process.exitCode = ExitStatus.Failed;
  });
  process.stdout.write(`${text}\n`);
}

/** The escapes are JSON's own, so it parses to the same value. */
export function toJson(value: unknown): string {
  return JSON.stringify(value, undefined, 2).split('\n').map(printable).join('\n');
}

export type Cell = string | number | Date | undefined;

export function toTable(headings: string[], rows: Cell[][]): string {
  const lines = [headings, ...rows.map((row) => row.map(toCellText))];
  const widths = headings.map((_, column) => lines.reduce((most, line) => Math.max(most, line[column]!.length), 0));
  const pad = (line: string[]): string => line.map((text, column) => text.padEnd(widths[column]!)).join('  ');
  return lines.map((line) => pad(line).trimEnd()).join('\n');
}

function toCellText(cell: Cell): string {
  if (cell === undefined) return '-';
  const text = cell instanceof Date ? String(cell.toJSON()).replace(/\.\d+/, '') : String(cell);
  const quoted = printable(JSON.stringify(text));
  // Quoted unless it is one plain word, so that no name can pose as another, or as two columns.
  return quoted === `"${text}"` && /^\S+$/.test(text) ? text : quoted;
}

function printable(text: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(UNPRINTABLE, (character) => character.split('').map(escape).join(''));
}
