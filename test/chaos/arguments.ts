import { parseArgs } from 'node:util';

/** Reads `--name N` for each name in `defaults`. On anything else, prints the usage and exits. */
export function readWholeNumbers<T extends Record<string, number>>(script: string, defaults: T): T {
  const names = Object.keys(defaults);
  try {
    const { values } = parseArgs({ options: Object.fromEntries(names.map((name) => [name, { type: 'string' }])) });
    const given = Object.entries(values).map(([name, text]) => {
      if (!/^\d+$/.test(String(text))) throw new Error(`--${name} takes a whole number`);
      return [name, Number(text)];
    });
    return { ...defaults, ...Object.fromEntries(given) };
  } catch (error) {
    console.error((error as Error).message);
    console.error(`Usage: npm run ${script} -- ${names.map((name) => `[--${name} N]`).join(' ')}`);
    process.exit(2);
  }
}
