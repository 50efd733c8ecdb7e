// Turns the command line and the environment into options. The service checks their values. Bad usage is a TypeError.
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { duration, flag, type Parser } from '../runtime/option-values';
import type { LockOptions, ZookeeperLockModuleOptions } from '../zookeeper-lock.options';

const text = { type: 'string' } as const;
const toggle = { type: 'boolean' } as const;

/** Every action takes these, and each has a variable. */
const CONNECTION_FLAGS = {
  connect: text,
  'root-path': text,
  'connect-timeout': text,
  'session-timeout': text,
  username: text,
  tls: toggle,
  'tls-ca': text,
  'tls-cert': text,
  'tls-key': text,
  'tls-pfx': text,
  'tls-servername': text,
};
const RUN_FLAGS = {
  'wait-timeout': text,
  'hold-timeout': text,
  'kill-after': text,
  fair: toggle,
  shared: toggle,
  permits: text,
};
const FLAGS = { ...CONNECTION_FLAGS, ...RUN_FLAGS, json: toggle, help: { ...toggle, short: 'h' } };

const ACTIONS = {
  list: { operands: '', flags: ['json'] },
  inspect: { operands: 'NAME', flags: ['json'] },
  revoke: { operands: 'NAME', flags: ['json', 'wait-timeout'] },
  jobs: { operands: '', flags: ['json'] },
  run: { operands: 'NAME -- COMMAND...', flags: Object.keys(RUN_FLAGS) },
};

export const SECRET_VARIABLES = ['ZOOKEEPER_PASSWORD', 'ZOOKEEPER_TLS_PASSPHRASE'];

type Action = keyof typeof ACTIONS;
type Flags = ReturnType<typeof parseFlags>['values'];

export interface Invocation {
  action: Action;
  /** Empty for an action that takes none. */
  name: string;
  command: string[];
  json: boolean;
  killAfter?: number;
  moduleOptions: ZookeeperLockModuleOptions;
  lockOptions: LockOptions;
}

/** Returns nothing if help is asked for. */
export function readArguments(args: string[], env: NodeJS.ProcessEnv): Invocation | undefined {
  const { values: flags, positionals, tokens } = parseFlags(args);
  const word = positionals[0]?.trim().toLowerCase() ?? '';
  if (flags.help || word === 'help') return undefined;
  if (!Object.hasOwn(ACTIONS, word)) {
    const problem = word ? `Unknown action ${JSON.stringify(word)}` : 'No action';
    throw new TypeError(`${problem}. Use one of ${Object.keys(ACTIONS).join(', ')}, or --help`);
  }
  const action = word as Action;
  const { operands, flags: ownFlags } = ACTIONS[action];
  const stray = Object.keys(flags).find((name) => !(name in CONNECTION_FLAGS) && !ownFlags.includes(name));
  if (stray) throw new TypeError(`${action} does not take --${stray}`);

  const dashes = tokens.find(({ kind }) => kind === 'option-terminator');
  const command = action === 'run' && dashes ? args.slice(dashes.index + 1) : [];
  const names = positionals.slice(1, positionals.length - command.length);
  if (names.length !== (operands ? 1 : 0) || (action === 'run' && !command[0])) {
    throw new TypeError(`Expected: ${action} [OPTIONS] ${operands}`.trim());
  }
  const { json = false, fair, shared, permits, 'kill-after': killAfter } = flags;
  return {
    action,
    name: names[0] ?? '',
    command,
    json,
    killAfter: readValue('--kill-after', killAfter, duration(0, false)),
    moduleOptions: toModuleOptions(flags, env),
    lockOptions: { waitTimeout: flags['wait-timeout'], holdTimeout: flags['hold-timeout'], fair, shared, permits },
  };
}

// oxlint-disable-next-line typescript/explicit-function-return-type -- it follows from FLAGS
function parseFlags(args: string[]) {
  try {
    return parseArgs({ args, options: FLAGS, allowPositionals: true, tokens: true });
  } catch (error) {
    const { message } = error as Error;
    const unknown = /^Unknown option '(.*?)'/s.exec(message)?.[1];
    if (!unknown) throw new TypeError(message.replaceAll('\n', ' '));
    const advice = /pass/i.test(unknown)
      ? `Anyone can read a command line, so set ${SECRET_VARIABLES.join(' or ')}`
      : "See --help. A command's own options go after --";
    throw new TypeError(`Unknown option ${unknown}. ${advice}`);
  }
}

function toModuleOptions(flags: Flags, env: NodeJS.ProcessEnv): ZookeeperLockModuleOptions {
  const given = (name: keyof typeof CONNECTION_FLAGS): string | undefined =>
    flags[name]?.toString() ?? env[`ZOOKEEPER_${name.toUpperCase().replaceAll('-', '_')}`];
  const filled: typeof given = (name) => given(name)?.trim() || undefined;
  const file = (name: Parameters<typeof given>[0]): Buffer | undefined =>
    readValue(`--${name}`, filled(name), (path) => readFileSync(path as string));

  const username = filled('username');
  const password = env.ZOOKEEPER_PASSWORD;
  if (!username !== !password) {
    throw new TypeError('Give both ZOOKEEPER_PASSWORD and --username (or ZOOKEEPER_USERNAME), or neither');
  }
  const tlsEntries = Object.entries({
    ca: file('tls-ca'),
    cert: file('tls-cert'),
    key: file('tls-key'),
    pfx: file('tls-pfx'),
    servername: filled('tls-servername'),
    passphrase: env.ZOOKEEPER_TLS_PASSPHRASE,
  }).filter(([, value]) => value);
  const wantsTls = readValue('ZOOKEEPER_TLS', filled('tls'), flag);
  if (wantsTls === false && tlsEntries.length > 0) throw new TypeError('ZOOKEEPER_TLS is false, but TLS is configured');
  const tls = tlsEntries.length > 0 ? Object.fromEntries(tlsEntries) : wantsTls;
  return {
    // If blank, these two are refused. Their defaults could be another place, where the lock would exclude nobody.
    connect: given('connect'),
    rootPath: given('root-path'),
    connectTimeout: filled('connect-timeout'),
    sessionTimeout: filled('session-timeout'),
    auth: username && password ? { username, password } : undefined,
    ...(tls && { tls }),
  };
}

function readValue<T>(label: string, value: string | undefined, parser: Parser<T>): T | undefined {
  try {
    return value === undefined ? undefined : parser(value);
  } catch (error) {
    // The variable for a key's file may have been given the key itself.
    const cause = value?.includes('-----BEGIN') ? 'expected the path of a file' : (error as Error).message;
    throw new TypeError(`Invalid ${label}: ${cause}`);
  }
}
