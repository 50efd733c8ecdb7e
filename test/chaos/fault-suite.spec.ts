import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, it, onTestFinished } from 'vitest';

const TIMEOUT = 600_000;

/** Resolves with the report's figures, once the run has passed. */
async function runSuite(args: string) {
  const suite = spawn(process.execPath, ['build/test/chaos/main.js', ...args.split(' ')]);
  onTestFinished(() => void suite.kill());
  const [output, errors, [code]] = await Promise.all([text(suite.stdout), text(suite.stderr), once(suite, 'exit')]);
  expect(code, output + errors).toBe(0);
  return Object.fromEntries(
    [...output.matchAll(/^(.+): (\d+)$/gm)].map(([, title, figure]) => [title, Number(figure)]),
  );
}

it('keeps its promises under every kind of fault', { timeout: TIMEOUT }, async () => {
  const figures = await runSuite('--seed 1 --faults 0');

  expect(figures.violations).toBe(0);
  for (const title of [
    'overlapping faults',
    'holders told of a loss',
    'sessions ended',
    'fenced writes refused',
    'ticks that had to succeed, and did',
  ]) {
    expect(figures[title], title).toBeGreaterThan(0);
  }
});

it('shares locks, tokens and ticks with replicas of the released build', { timeout: TIMEOUT }, async () => {
  const figures = await runSuite('--seed 2 --faults 0 --released 2');

  expect(figures.violations).toBe(0);
  for (const title of ['grants with a token', 'sessions ended', 'ticks run'])
    expect(figures[title], title).toBeGreaterThan(0);
});
