// Turns options, as people write them, into checked values.
import { inspect } from 'node:util';
import type { Call } from '../lock/call';
import { checkNames } from '../lock/format/names';
import type { ClientSettings } from '../zookeeper/client';
import { normalizePath, parseConnectString } from '../zookeeper/connect-string';
import type {
  DistributedLockOptions,
  JobOptions,
  LockOptions,
  SignalFunction,
  ZookeeperLockModuleOptions,
} from '../zookeeper-lock.options';

export interface Settings extends ClientSettings {
  chroot: string;
  rootPath: string;
  connectTimeout: number;
  waitTimeout: number;
  retryInterval: number;
  holdTimeout: number;
  shutdownTimeout: number;
}

type Parser<T> = (value: unknown) => T;
type Parsed<P> = { [Key in keyof P]?: P[Key] extends Parser<infer T> ? T : never };

/** Beyond this, Node's timers fire at once. */
const MAX_DURATION = 2 ** 31 - 1;

const SHARED = {
  rootPath,
  waitTimeout: duration(0, true),
  retryInterval: duration(1, true),
  holdTimeout: duration(1, true),
};
const MODULE = {
  ...SHARED,
  connect,
  sessionTimeout: duration(500, false),
  connectTimeout: duration(1, true),
  stallTimeout: duration(500, true),
  shutdownTimeout: duration(0, true),
  auth,
};
const CALL = { ...SHARED, reentrant: flag, fair: flag, shared: flag, permits };
const JOB = { catchUp: flag, rerunIfInterrupted: flag };
const DECORATOR = { ...CALL, ...JOB, oncePerTick: flag, outermost: flag, signal: signalFunction };
const { waitTimeout, ...WITHOUT_WAIT } = CALL;
const { holdTimeout } = CALL;
/** The options that each kind of call takes. With `permits`, for one, `lead` would give two leaders. */
const OPTIONS_OF = {
  acquire: { ...CALL, signal },
  tryAcquire: { ...WITHOUT_WAIT, signal },
  lead: { rootPath, fair: flag, holdTimeout },
  inspect: { rootPath },
  revoke: { rootPath, waitTimeout },
};

export function toSettings(options: ZookeeperLockModuleOptions = {}): Settings {
  const { connect: servers = connect('127.0.0.1'), auth: credentials, ...given } = parse(MODULE, options);
  return {
    rootPath: '/locks',
    sessionTimeout: 10_000,
    connectTimeout: 15_000,
    waitTimeout: 30_000,
    retryInterval: Infinity,
    holdTimeout: Infinity,
    stallTimeout: 60_000,
    shutdownTimeout: 20_000,
    credentials,
    ...servers,
    ...given,
  };
}

export function toCall(
  settings: Settings,
  name: unknown,
  options?: LockOptions,
  kind: keyof typeof OPTIONS_OF = 'acquire',
): Call & { holdTimeout: number } {
  const given: Parsed<typeof OPTIONS_OF.acquire> =
    options === undefined ? {} : checkKind(parse(OPTIONS_OF[kind], options));
  const mode = given.permits ?? (given.shared ? 'shared' : 'exclusive');
  return {
    names: checkNames(name),
    root: settings.chroot + (given.rootPath ?? settings.rootPath),
    mode,
    isOrdered: mode !== 'exclusive' || given.fair === true,
    reentrant: given.reentrant ?? false,
    waitTimeout: given.waitTimeout ?? settings.waitTimeout,
    retryInterval: given.retryInterval ?? settings.retryInterval,
    // Leading is meant to last, so the module's limit would only depose a healthy leader.
    holdTimeout: given.holdTimeout ?? (kind === 'lead' ? Infinity : settings.holdTimeout),
    signal: given.signal,
  };
}

export function checkDecoratorOptions(options: DistributedLockOptions): Parsed<typeof DECORATOR> {
  return checkKind(parse(DECORATOR, options));
}

export function checkJobOptions(options: JobOptions = {}): Parsed<typeof JOB & typeof SHARED> & { fair?: boolean } {
  return parse({ ...SHARED, ...JOB, fair: flag }, options);
}

function checkKind<T extends Parsed<typeof CALL>>(given: T): T {
  if (given.shared && given.permits !== undefined) {
    throw new TypeError('The lock options "shared" and "permits" contradict each other: readers have no limit');
  }
  return given;
}

function parse<P extends Record<string, Parser<unknown>>>(parsers: P, options: unknown): Parsed<P> {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new TypeError(`Lock options must be an object, got ${options === null ? 'null' : typeof options}`);
  }
  const parsed: Record<string, unknown> = {};
  for (const key in options) {
    const value = (options as Record<string, unknown>)[key];
    if (value === undefined) continue;
    if (!Object.hasOwn(parsers, key)) {
      throw new TypeError(`Unknown lock option ${JSON.stringify(key)}. Known here: ${Object.keys(parsers).join(', ')}`);
    }
    try {
      parsed[key] = parsers[key]!(value);
    } catch (error) {
      const text = inspect(value, { depth: 1 });
      const mayHoldPassword = key === 'auth' || (key === 'connect' && /@|password/i.test(text));
      const shown = mayHoldPassword ? '' : ` = ${text}`;
      throw new TypeError(`Invalid lock option ${key}${shown}: ${(error as Error).message}`);
    }
  }
  return parsed as Parsed<P>;
}

function toNumber(value: unknown): number {
  if (typeof value !== 'string') return typeof value === 'number' ? value : NaN;
  if (/^\s*infinity\s*$/i.test(value)) return Infinity;
  // Not "30.000" or "30,000", which mean different things in different countries.
  return /^\s*\d+(_\d{3})*\s*$/.test(value) ? Number(value.replaceAll('_', '')) : NaN;
}

function duration(min: number, mayBeInfinite: boolean): Parser<number> {
  return (value) => {
    const number = toNumber(value);
    if ((number >= min && number <= MAX_DURATION) || (mayBeInfinite && number === Infinity)) return Math.ceil(number);
    throw new Error(`expected milliseconds from ${min} to ${MAX_DURATION}${mayBeInfinite ? ', or Infinity' : ''}`);
  };
}

function permits(value: unknown): number {
  const number = toNumber(value);
  if (Number.isSafeInteger(number) && number >= 1) return number;
  throw new Error('expected a whole number, at least 1');
}

function flag(value: unknown): boolean {
  const text = typeof value === 'boolean' || typeof value === 'string' ? String(value).trim().toLowerCase() : '';
  if (text === 'true' || text === 'false') return text === 'true';
  throw new Error('expected true or false');
}

function signal(value: unknown): AbortSignal {
  if (typeof (value as AbortSignal | null)?.throwIfAborted === 'function') return value as AbortSignal;
  throw new Error('expected an AbortSignal');
}

function signalFunction(value: unknown): SignalFunction & AbortSignal {
  if (typeof value === 'function') return value as SignalFunction & AbortSignal;
  throw new Error("expected a function that gets the method's arguments and returns an AbortSignal");
}

function rootPath(value: unknown): string {
  const path = typeof value === 'string' ? normalizePath(value) : '';
  if (path === '' || `${path}/`.startsWith('/zookeeper/')) throw new Error('expected a folder of its own, like /locks');
  return path;
}

function connect(value: unknown): ReturnType<typeof parseConnectString> {
  const parts: unknown[] = Array.isArray(value) ? value : [value];
  if (parts.some((part) => typeof part !== 'string')) throw new Error('expected a string, or an array of strings');
  const text = parts.join(',');
  if (text.includes('@')) throw new Error('credentials go in the "auth" option');
  return parseConnectString(text);
}

function auth(value: unknown): () => string {
  const { username, password } = (value ?? {}) as Record<string, unknown>;
  if (typeof username !== 'string' || !/^[^:]+$/.test(username.trim()))
    throw new Error('expected a username without ":"');
  if (typeof password !== 'string' || password === '') throw new Error('expected a password');
  return () => `${username.trim()}:${password}`;
}
