import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, it } from 'vitest';

describe('the demo', () => {
  let output;

  // Rejects unless the demo exits with 0.
  beforeAll(async () => {
    const env = { ...process.env, ZOOKEEPER_CONNECT: '', DATABASE_URL: '' };
    ({ stdout: output } = await promisify(execFile)(process.execPath, ['build/scripts/demo/main.js'], { env }));
  }, 120_000);

  it('has four replicas hold the lock for 1.8 s, one after another', () => {
    const holds = [...output.matchAll(/(replica \d) .*█.* (\d+)-(\d+) ms/g)].map(([, name, start, end]) => ({
      name,
      start: Number(start),
      end: Number(end),
    }));

    expect(new Set(holds.map(({ name }) => name)).size).toBe(4);
    for (const [index, { start, end }] of holds.entries()) {
      expect(end - start).toBeGreaterThanOrEqual(1_790);
      expect(start).toBeGreaterThanOrEqual(holds[index - 1]?.end ?? 0);
    }
  });

  it('takes that lock as one ephemeral node, with no queue', () => {
    expect(output).toContain('one ephemeral node, owned by 4 sessions in turn; no queue folder');
  });

  it('oversells without the lock, and sells exactly the stock with it', () => {
    expect(Number(/without the lock +sold (\d+) of 10/.exec(output)[1])).toBeGreaterThan(10);
    expect(output).toMatch(/with the lock +sold 10 of 10/);
  });

  it('runs each tick of the cron job on one replica', () => {
    expect(output.match(/ran on .*/g)).toEqual(Array(3).fill(expect.stringMatching(/^ran on replica \d$/)));
  });
});
