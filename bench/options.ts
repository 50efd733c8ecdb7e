import { parseArgs } from 'node:util';
import { CONTESTANTS } from './contestants';
import { SETUP_NAMES } from './setups';
import { WORKLOADS } from './workloads';

export interface Options {
  workloads: string[];
  contestants: string[];
  /** Undefined for the first setup of each workload. */
  setups?: string[];
  rounds: number;
  seconds: number;
  size: number;
  warmUp: number;
  profile: boolean;
  write: boolean;
  folder: string;
  help: boolean;
}

const WORKLOAD_NAMES = WORKLOADS.map(({ name }) => name);
const CONTESTANT_NAMES = Object.keys(CONTESTANTS).filter((name) => name !== 'unlocked');

export const USAGE = `Usage: npm run bench -- [options]
  --only <a,b>         ${WORKLOAD_NAMES.join(', ')}
  --contestants <a,b>  ${CONTESTANT_NAMES.join(', ')}
  --setups <a,b>       ${SETUP_NAMES.join(', ')} (default: all, but with --only each workload's first)
  --rounds <n>         rounds to take the median of (default 3)
  --seconds <s>        length of an ordinary run, of which others are multiples (default 1)
  --size <factor>      scales the numbers of processes, waiters and names (default 1, which the titles describe)
  --warm-up <factor>   scales every warm-up (default 1)
  --profile            write CPU profiles of our workers and their child processes
  --write              write benchmark-results.md and its chart
  --folder <path>      where to write them (default docs)`;

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      only: { type: 'string' },
      contestants: { type: 'string' },
      setups: { type: 'string' },
      size: { type: 'string', default: '1' },
      folder: { type: 'string', default: 'docs' },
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
    setups: values.only && !values.setups ? undefined : choices('setups', values.setups, SETUP_NAMES),
    rounds: Math.ceil(positive('rounds', values.rounds)),
    seconds: positive('seconds', values.seconds),
    size: positive('size', values.size),
    warmUp: positive('warm-up', values['warm-up']),
    profile: values.profile,
    write: values.write,
    folder: values.folder,
    help: values.help,
  };
}

function choices(option: string, list: string | undefined, known: string[]): string[] {
  const chosen = list?.split(',').map((name) => name.trim().toLowerCase()) ?? known;
  const unknown = chosen.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`--${option} has no "${unknown}". It takes ${known.join(', ')}`);
  return chosen;
}

function positive(option: string, text: string): number {
  const number = Number(text);
  if (!(number > 0 && Number.isFinite(number))) throw new Error(`--${option} takes a number above 0, not "${text}"`);
  return number;
}
