// Runs the benchmark for a moment, so that it cannot rot. It asserts no speed.
import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it, onTestFinished } from 'vitest';
import { WORKLOADS } from '../../bench/workloads';

const BRIEFLY = '--rounds 1 --seconds 0.02 --size 0.01 --warm-up 0.005'.split(' ');

async function runBenchmark(...args) {
  const folder = mkdtempSync(join(tmpdir(), 'bench-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  await promisify(execFile)(process.execPath, [
    'build/bench/main.js',
    ...BRIEFLY,
    '--write',
    '--folder',
    folder,
    ...args,
  ]);
  const [page, chart] = ['benchmark-results.md', 'benchmarks.svg'].map((file) =>
    readFileSync(join(folder, file), 'utf8'),
  );
  return { page, chart };
}

describe('the benchmark', { timeout: 180_000 }, () => {
  it('runs every workload with our contestants, and writes a table for each', async () => {
    const names = WORKLOADS.map(({ name }) => name);

    const { page } = await runBenchmark('--only', names.join(), '--contestants', 'service,decorator,fair,tls');

    expect([...page.matchAll(/\(`(.+)`\):$/gm)].map(([, name]) => name)).toEqual(names);
  });

  it('sets Curator beside us over the link, and counts the round trips of both', async () => {
    const { page, chart } = await runBenchmark('--only', 'trips,2ms-3x1,2ms-open', '--contestants', 'service,curator');
    const trips = (row) => Number(new RegExp(`${row} +\\| +([\\d.]+)`).exec(page)[1]);

    // A busy machine can only add to these.
    expect(trips('One name: Ours, service')).toBeGreaterThanOrEqual(1);
    expect(trips('One name: Curator')).toBeGreaterThanOrEqual(2);
    expect(page).toMatch(/`2ms-3x1` +\| p99 wait, service to curator/);
    expect(chart).toContain('Curator');
  });

  it('names an unknown workload', async () => {
    await expect(runBenchmark('--only', 'fastest')).rejects.toThrow(/--only has no "fastest"/);
  });
});
