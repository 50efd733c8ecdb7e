// Turns options, as people write them, into checked values.
import { inspect, isDeepStrictEqual } from 'node:util';
import type { Call } from '../lock/call';
import { checkNames } from '../lock/format/names';
import type { ClientSettings } from '../zookeeper/client';
import { formatHost } from '../zookeeper/connect-string';
import type {
  DistributedLockOptions,
  JobOptions,
  LockOptions,
  ZookeeperLockModuleOptions,
} from '../zookeeper-lock.options';
import { auth, connect, duration, flag, type Parser, permits, rootPath, signal, signalFunction } from './option-values';
import { tls } from './tls-option';

export interface Settings extends ClientSettings {
  chroot: string;
  rootPath: string;
  connectTimeout: number;
  lazyConnect: boolean;
  waitTimeout: number;
  retryInterval: number;
  holdTimeout: number;
  shutdownTimeout: number;
}

type Parsed<P> = { [Key in keyof P]?: P[Key] extends Parser<infer T> ? T : never };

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
  lazyConnect: flag,
  stallTimeout: duration(500, true),
  shutdownTimeout: duration(0, true),
  auth,
  tls,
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
    lazyConnect: false,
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

/** For the testing module. How to reach the servers is of no account there, and test environments often leave it blank. */
export function withoutServers(options?: ZookeeperLockModuleOptions): ZookeeperLockModuleOptions {
  return { ...options, connect: undefined, auth: undefined, tls: undefined, lazyConnect: undefined };
}

/** Names the options in which two modules differ. It shows no value that may be a secret. */
export function listDifferences(first: Settings, second: Settings): string[] {
  const ours = asOptions(first);
  const theirs = asOptions(second);
  return Object.keys({ ...ours, ...theirs })
    .filter((key) => !isDeepStrictEqual(reveal(ours[key]), reveal(theirs[key])))
    .map((key) => {
      const values = [ours[key], theirs[key]];
      return values.some((value) => value instanceof Object)
        ? key
        : `${key} (${values.map((value) => inspect(value)).join(' and ')})`;
    });
}

function asOptions({ hosts, chroot, credentials, ...others }: Settings): Record<string, unknown> {
  return { connect: hosts.map(formatHost).sort().join(',').toLowerCase() + chroot, auth: credentials, ...others };
}

/** Secrets are kept in functions. */
function reveal(value: unknown): unknown {
  return typeof value === 'function' ? value() : value;
}

export function toCall(
  settings: Settings,
  name: unknown,
  options?: LockOptions,
  kind: keyof typeof OPTIONS_OF = 'acquire',
): Call {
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
      const mayHoldSecret = key === 'auth' || key === 'tls' || (key === 'connect' && /@|password/i.test(text));
      const shown = mayHoldSecret ? '' : ` = ${text}`;
      throw new TypeError(`Invalid lock option ${key}${shown}: ${(error as Error).message}`);
    }
  }
  return parsed as Parsed<P>;
}
