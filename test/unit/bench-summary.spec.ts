import { describe, expect, it, vi } from 'vitest';
import { summarize } from '../../bench/harness/summary';
import { type Job, Outcome, PLAIN_USAGE } from '../../bench/job';
import { now } from '../../bench/clock';
import { CallLog } from '../../bench/workers/call-log';
import { runCallers } from '../../bench/workers/callers';

const call = (askedAt, enteredAt, leftAt, outcome = Outcome.Held) => ({ askedAt, enteredAt, leftAt, outcome });

describe("the benchmark's figures", () => {
  it('time a hand-over from the release that made room for it', () => {
    // Two permits. The third caller follows the first, though the second leaves in between.
    const calls = [call(0, 10, 100), call(0, 10, 115), call(0, 120, 200)];

    expect(summarize([calls], { from: 0, to: 200 }, 2, 10).tripsToHandOver).toBe(2);
  });

  it('tell a backlog that drains from one that does not', () => {
    const calls = [call(0, 0, 1000), call(100, 1500, 1501), call(200, 2000, 2001), call(1800, 3000, 3001)];

    expect(summarize([calls], { from: 1000, to: 4000 }, 1)).toMatchObject({ recovery: 2, waitingAtEnd: 0 });
    expect(summarize([calls], { from: 1000, to: 2500 }, 1)).toMatchObject({ recovery: Infinity, waitingAtEnd: 1 });
  });

  it('count an open-loop wait from when the call was due, though the process was late', async ({ onTestFinished }) => {
    const add = vi.spyOn(CallLog.prototype, 'add');
    onTestFinished(() => add.mockRestore());
    const startAt = now() - 500;
    const job = { ...PLAIN_USAGE, name: 'a', startAt, endAt: startAt + 25, pauses: '', arrivalGaps: '10 10 10' };

    await runCallers(job as Job, (_name, section) => section());

    expect(add.mock.calls.map(([askedAt]) => Math.round(askedAt - startAt))).toEqual([10, 20]);
  });
});
