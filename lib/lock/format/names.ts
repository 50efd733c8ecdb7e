import { InvalidLockNameError } from '../../errors';

/** An integer names the same lock as its decimal text. */
type SingleName = string | number | bigint;

/** One name, or several that are taken together: all or none. */
export type LockName = SingleName | readonly SingleName[];

const MAX_NAME_LENGTH = 512;
const MAX_NAMES = 1000;

// A leading dot is escaped too. That rules out "." and "..", and keeps such segments free for our own records.
const TO_ESCAPE = /^\.|\p{Cs}|[^\p{Cs}\w.:@=+,~-]+/gu;
const LONE_SURROGATE = /\p{Cs}/u;

/**
 * A template tag for lock names: lockName`order:${id}`.
 *
 * @throws InvalidLockNameError for a missing or non-primitive part, which would lock `order:undefined` or the like.
 */
export function lockName(texts: TemplateStringsArray, ...parts: (SingleName | boolean | null | undefined)[]): string {
  const index = parts.findIndex((part) => !isUsablePart(part));
  if (index >= 0) throw new InvalidLockNameError(`part ${index + 1} of its template is ${describe(parts[index])}`);
  return String.raw({ raw: texts }, ...parts);
}

function isUsablePart(part: unknown): boolean {
  if (typeof part === 'string') return part !== '';
  return typeof part === 'bigint' || typeof part === 'boolean' || Number.isFinite(part);
}

/** Without the content of an object, which may be a whole request. */
function describe(value: unknown): string {
  if (value === '') return 'empty';
  if (value === null || value === undefined || typeof value === 'number') return String(value);
  if (Array.isArray(value)) return 'an array';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

/** The distinct names, in the one order in which every process takes them, so that no two calls deadlock. */
export function checkNames(name: unknown): string[] {
  if (!Array.isArray(name)) return [checkName(name)];
  if (name.length === 0) throw new InvalidLockNameError('the array of names is empty');
  if (name.length > MAX_NAMES) throw new InvalidLockNameError(`${name.length} names, and the limit is ${MAX_NAMES}`);
  return [...new Set(Array.from(name, checkName))].sort();
}

/** A number beyond the safe integers has lost digits, and would not name the lock that its text names elsewhere. */
export function checkName(given: unknown): string {
  const name = typeof given === 'bigint' || Number.isSafeInteger(given) ? String(given) : given;
  if (typeof name !== 'string')
    throw new InvalidLockNameError(`expected a string or an integer, got ${describe(name)}`);
  if (name === '') throw new InvalidLockNameError('it is empty');
  if (name.length > MAX_NAME_LENGTH) {
    throw new InvalidLockNameError(`it has ${name.length} characters, and the limit is ${MAX_NAME_LENGTH}`);
  }
  return name;
}

/** Stored format: replicas exclude each other only while they escape alike. */
export function escapeName(name: string): string {
  return name.replace(TO_ESCAPE, (run) =>
    LONE_SURROGATE.test(run)
      ? `%u${toHex(run)}`
      : encodeURIComponent(run).replace(/[.!'()*]/g, (mark) => `%${toHex(mark)}`),
  );
}

function toHex(character: string): string {
  return character.charCodeAt(0).toString(16).toUpperCase();
}

/** A segment that another client wrote may not decode; it is then returned as it is. */
export function unescapeName(segment: string): string {
  const name = segment.replace(/%u([0-9A-F]{4})|(?:%[0-9A-F]{2})+/g, (bytes, surrogate?: string) =>
    surrogate ? String.fromCharCode(parseInt(surrogate, 16)) : Buffer.from(bytes.replaceAll('%', ''), 'hex').toString(),
  );
  return escapeName(name) === segment ? name : segment;
}
