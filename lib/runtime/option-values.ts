// Reads single option values as people write them. Each parser throws an error that says what it expected.
import { normalizePath, parseConnectString } from '../zookeeper/connect-string';
import type { SignalFunction } from '../zookeeper-lock.options';

export type Parser<T> = (value: unknown) => T;

/** Beyond this, Node's timers fire at once. */
const MAX_DURATION = 2 ** 31 - 1;

const UNITS: [spelling: RegExp, milliseconds: number][] = [
  [/^(ms|msecs?|millis|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, 1000],
  [/^(m|mins?|minutes?)$/i, 60_000],
  [/^(h|hrs?|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, 86_400_000],
];
/** Not "30.000 s" or "30,000 s", which mean different things in different countries. */
const AMOUNT_AND_UNIT = /\s*(0\.\d+|\d+\.\d\d?|\d+(?:_\d{3})*)\s*([a-z]+)\s*/giy;

export function duration(min: number, mayBeInfinite: boolean): Parser<number> {
  return (value) => {
    const number = typeof value === 'string' && /\d\s*[a-z]/i.test(value) ? sumOfUnits(value) : toNumber(value);
    if ((number >= min && number <= MAX_DURATION) || (mayBeInfinite && number === Infinity)) return Math.ceil(number);
    const infinity = mayBeInfinite ? ', or Infinity' : '';
    throw new Error(`expected milliseconds from ${min} to ${MAX_DURATION}, or a text like '30s' or '10m'${infinity}`);
  };
}

/** Reads `30s`, `1.5 hours` or `1h 30m`. */
function sumOfUnits(text: string): number {
  let sum = 0;
  const unread = text.replace(AMOUNT_AND_UNIT, (_, amount: string, unit: string) => {
    sum += Number(amount.replaceAll('_', '')) * (UNITS.find(([spelling]) => spelling.test(unit))?.[1] ?? NaN);
    return '';
  });
  // 1.1 * 1000 is a hair above 1100, and would be rounded up to 1101.
  return unread === '' ? Number(sum.toFixed(3)) : NaN;
}

function toNumber(value: unknown): number {
  if (typeof value !== 'string') return typeof value === 'number' ? value : NaN;
  if (/^\s*infinity\s*$/i.test(value)) return Infinity;
  return /^\s*\d+(_\d{3})*\s*$/.test(value) ? Number(value.replaceAll('_', '')) : NaN;
}

export function permits(value: unknown): number {
  const number = toNumber(value);
  if (Number.isSafeInteger(number) && number >= 1) return number;
  throw new Error('expected a whole number, at least 1');
}

export function flag(value: unknown): boolean {
  const text = typeof value === 'boolean' || typeof value === 'string' ? String(value).trim().toLowerCase() : '';
  if (text === 'true' || text === 'false') return text === 'true';
  throw new Error('expected true or false');
}

export function signal(value: unknown): AbortSignal {
  if (typeof (value as AbortSignal | null)?.throwIfAborted === 'function') return value as AbortSignal;
  throw new Error('expected an AbortSignal');
}

export function signalFunction(value: unknown): SignalFunction {
  if (typeof value === 'function') return value as SignalFunction;
  throw new Error("expected a function that gets the method's arguments and returns an AbortSignal");
}

export function rootPath(value: unknown): string {
  const path = typeof value === 'string' ? normalizePath(value) : '';
  if (path === '' || `${path}/`.startsWith('/zookeeper/')) throw new Error('expected a folder of its own, like /locks');
  return path;
}

export function connect(value: unknown): ReturnType<typeof parseConnectString> {
  const parts: unknown[] = Array.isArray(value) ? value : [value];
  if (parts.some((part) => typeof part !== 'string')) throw new Error('expected a string, or an array of strings');
  const text = parts.join(',');
  if (text.includes('@')) throw new Error('credentials go in the "auth" option');
  return parseConnectString(text);
}

export function auth(value: unknown): () => string {
  const { username, password } = (value ?? {}) as Record<string, unknown>;
  if (typeof username !== 'string' || !/^[^:]+$/.test(username.trim()))
    throw new Error('expected a username without ":"');
  if (typeof password !== 'string' || password === '') throw new Error('expected a password');
  return () => `${username.trim()}:${password}`;
}
