import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  blockersOf,
  countHolders,
  entryPrefix,
  type Mode,
  parseQueue,
  UNORDERED,
} from '../../lib/lock/recipes/queue-rule';

const mode = fc.oneof(fc.constantFrom<Mode>('exclusive', 'shared', 'shared'), fc.integer({ min: 1, max: 5 }));
const modes = fc.oneof(fc.array(mode, { maxLength: 8 }), fc.array(fc.integer({ min: 1, max: 5 }), { maxLength: 8 }));
const queues = modes.map((all) =>
  parseQueue(all.map((each, index) => entryPrefix('id.0', each) + String(index).padStart(10, '0')).reverse()),
);
const RUNS = { seed: 1, numRuns: 1000 };

/** The model: a group may hold together if each of its members would put up with it. */
function mayHoldTogether(group: { mode: Mode }[]) {
  return group.every(({ mode }) => {
    if (mode === 'exclusive') return group.length === 1;
    if (mode === 'shared') return group.every((other) => other.mode === 'shared');
    return group.length <= mode && group.every((other) => typeof other.mode === 'number');
  });
}

it('admits exactly those who may hold together with everyone ahead of them', () => {
  fc.assert(
    fc.property(queues, (queue) => {
      const holds = queue.map((_, index) => mayHoldTogether(queue.slice(0, index + 1)));
      expect(queue.map((_, index) => index < countHolders(queue))).toEqual(holds);
    }),
    RUNS,
  );
});

it('never misses a wake-up: a waiter cannot hold while all whom it watches are there', () => {
  fc.assert(
    fc.property(queues, (queue) => {
      for (let index = countHolders(queue); index < queue.length; index++) {
        const watched = blockersOf(queue, index);
        expect(watched.every(({ sequence }) => sequence < index)).toBe(true);
        expect(mayHoldTogether([...watched, queue[index]!])).toBe(false);
        if (typeof queue[index]!.mode !== 'number') expect(watched).toHaveLength(1);
      }
    }),
    RUNS,
  );
});

it('never takes the lock from a holder when another entry leaves', () => {
  fc.assert(
    fc.property(queues, fc.nat(7), (queue, leaver) => {
      const rest = queue.filter((_, index) => index !== leaver);
      const stayers = queue.slice(0, countHolders(queue)).filter((entry) => rest.includes(entry));
      expect(countHolders(rest)).toBeGreaterThanOrEqual(stayers.length);
    }),
    RUNS,
  );
});

it.each([
  ['ab.1-exclusive-lock-0000000007', 'exclusive', 7],
  ['ab.1-shared-lock-0000000007', 'shared', 7],
  ['ab.1-permits12-lock-0000000007', 12, 7],
  ['_c_0b1e-4f-lock-0000000007', 'exclusive', 7],
  ['9f3c__lock__0000000007', 'exclusive', 7],
  ['9f3c__rlock__0000000007', 'exclusive', 7],
  ['notes', 'exclusive', UNORDERED],
  ['ab.1-shared-lock-2147483647', 'exclusive', UNORDERED],
  ['ab.1-shared-lock--2147483648', 'exclusive', UNORDERED],
  ['ab.1-shared-lock--000000005', 'exclusive', UNORDERED],
  ['9f3c__lock__-1000000000', 'exclusive', UNORDERED],
])('reads %s as %s, number %i', (node, mode, sequence) => {
  expect(parseQueue([node])).toEqual([{ node, mode, sequence }]);
});
