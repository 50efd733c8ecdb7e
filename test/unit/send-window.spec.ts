import { expect, it } from 'vitest';
import { SendWindow } from '../../lib/zookeeper/child/send-window';
import { Code, HEARTBEAT, type Reply } from '../../lib/zookeeper/client';

function startBusyWindow(sessionTimeout = 40_000) {
  const unanswered: ((reply: Reply) => void)[] = [];
  const window = new SendWindow(sessionTimeout, (_request, done) => unanswered.push(done));
  for (let count = 0; count < 10_000; count++) window.send(HEARTBEAT, () => {});
  /** Answers all that is in flight, and returns how many requests follow. */
  const roundTrip = (code: Code) => {
    for (const done of unanswered.splice(0)) done({ code });
    return unanswered.length;
  };
  return { window, roundTrip };
}

it('halves in each round trip while the server throttles, never stops, and recovers', () => {
  const { roundTrip } = startBusyWindow();
  const sizes = Array.from({ length: 11 }, () => roundTrip(Code.Throttled));
  expect(sizes).toEqual([256, 128, 64, 32, 16, 8, 4, 2, 1, 1, 1]);
  expect(Array.from({ length: 65 }, () => roundTrip(Code.Ok)).at(-1)).toBe(512);
});

it('shrinks for a slow server, but only so far', () => {
  const { window, roundTrip } = startBusyWindow();
  const sizes = Array.from({ length: 4 }, () => (window.onSlowServer(), roundTrip(Code.Ok)));
  expect(sizes).toEqual([256, 128, 64, 72]);
});

it('keeps fewer in flight when the session timeout is short', () => {
  const sizes = [500, 2000, 10_000, 40_000].map((timeout) => startBusyWindow(timeout).roundTrip(Code.Ok));
  expect(sizes).toEqual([25, 100, 500, 512]);
});
