import { parseArgs } from 'node:util';
import { CONTESTANTS } from './contestants';
import type { ServerCount } from './harness/arena';
import { WORKLOADS } from './workloads';

export interface Options {
  workloads: string[];
  contestants: string[];
  setups: ServerCount[];
  rounds: number;
  seconds: number;
  warmUp: number;
  profile: boolean;
  write: boolean;
  help: boolean;
}

const WORKLOAD_NAMES = WORKLOADS.map(({ name }) => name);
const CONTESTANT_NAMES = Object.keys(CONTESTANTS).filter((name) => name !== 'unlocked');

export const USAGE = `Usage: npm run bench -- [options]
  --only <a,b>         ${WORKLOAD_NAMES.join(', ')}
  --contestants <a,b>  ${CONTESTANT_NAMES.join(', ')}
  --servers <1|3>      one setup only (default: both)
  --rounds <n>         rounds to take the median of (default 3)
  --seconds <s>        length of a run (default 1)
  --warm-up <factor>   scales every warm-up (default 1)
  --profile            write CPU profiles of our workers and their child processes
  --write              rewrite the results in docs/benchmarks.md, and its chart`;

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      only: { type: 'string' },
      contestants: { type: 'string' },
      servers: { type: 'string' },
      rounds: { type: 'string', default: '3' },
      seconds: { type: 'string', default: '1' },
      'warm-up': { type: 'string', default: '1' },
      profile: { type: 'boolean', default: false },
      write: { type: 'boolean', default: false },
      help: { type: 'boolean', default: false },
    },
  });
  return {
    workloads: choices('only', values.only, WORKLOAD_NAMES),
    contestants: choices('contestants', values.contestants, CONTESTANT_NAMES),
    setups: choices('servers', values.servers, ['1', '3']).map(Number) as ServerCount[],
    rounds: Math.ceil(positive('rounds', values.rounds)),
    seconds: positive('seconds', values.seconds),
    warmUp: positive('warm-up', values['warm-up']),
    profile: values.profile,
    write: values.write,
    help: values.help,
  };
}

function choices(option: string, list: string | undefined, known: string[]): string[] {
  const chosen = list?.split(',') ?? known;
  const unknown = chosen.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`--${option} has no "${unknown}". It takes ${known.join(', ')}`);
  return chosen;
}

function positive(option: string, text: string): number {
  const number = Number(text);
  if (!(number > 0 && Number.isFinite(number))) throw new Error(`--${option} takes a number above 0, not "${text}"`);
  return number;
}
