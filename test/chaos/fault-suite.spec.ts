import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, it, onTestFinished } from 'vitest';

it('keeps its promises under every kind of fault', async () => {
  const suite = spawn(process.execPath, ['build/test/chaos/main.js', '--seed', '1', '--duration', '50']);
  onTestFinished(() => void suite.kill());
  const [output, errors, [code]] = await Promise.all([text(suite.stdout), text(suite.stderr), once(suite, 'exit')]);

  expect(code, output + errors).toBe(0);
  expect(output).toMatch(/^violations: 0$/m);
  for (const figure of ['holders told of a loss', 'sessions ended', 'fenced writes refused']) {
    expect(output).toMatch(new RegExp(`^${figure}: [1-9]`, 'm'));
  }
}, 600_000);
