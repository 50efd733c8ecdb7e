import { parseArgs } from 'node:util';

/** Reads `--name N` for each number in `defaults`, and `--name` for each flag. On anything else, prints the usage and exits. */
export function readArguments<T extends Record<string, number | boolean>>(script: string, defaults: T): T {
  const names = Object.keys(defaults);
  const isFlag = (name: string) => typeof defaults[name] === 'boolean';
  try {
    const options = names.map((name) => [name, { type: isFlag(name) ? 'boolean' : 'string' }] as const);
    const given = Object.entries(parseArgs({ options: Object.fromEntries(options) }).values).map(([name, value]) => {
      if (isFlag(name)) return [name, value];
      if (!/^\d+$/.test(String(value))) throw new Error(`--${name} takes a whole number`);
      return [name, Number(value)];
    });
    return { ...defaults, ...Object.fromEntries(given) };
  } catch (error) {
    const usage = names.map((name) => (isFlag(name) ? `[--${name}]` : `[--${name} N]`));
    console.error(`${(error as Error).message}\nUsage: npm run ${script} -- ${usage.join(' ')}`);
    process.exit(2);
  }
}

export function formatArguments(values: Record<string, number | boolean>): string {
  return Object.entries(values)
    .filter(([, value]) => value !== false)
    .map(([name, value]) => (value === true ? `--${name}` : `--${name} ${value}`))
    .join(' ');
}
