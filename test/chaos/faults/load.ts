import type { BurstShape } from '../replica/burst';
import type { Fault } from './scene';

/** From its height to its end, in session timeouts. */
const BURST_LENGTH = 0.5;

/** Each asks for about 3 MB of paths at once. A server cannot read back the end of a session that has over 2 MB. */
export const LARGE_BURSTS = {
  'burst of long names': burst({ calls: 700, nameLength: 512, holds: true }),
  'burst of arrays': burst({ calls: 70, namesPerCall: 20, nameLength: 250, holds: true }),
  'burst of readers': burst({ calls: 700, nameLength: 512, holds: true, isOneSharedName: true }),
};

export const LOAD_FAULTS = {
  ...LARGE_BURSTS,
  // More than the replica can finish before their timeouts.
  overload: burst({ calls: 3000, nameLength: 10, waitTimeout: 300 }),
};

function burst(shape: BurstShape): Fault {
  return async ({ sessionTimeout }, { controls }) => {
    // The replica records its own errors, so this fails only when another fault has killed it.
    await controls.call('burst', shape, BURST_LENGTH * sessionTimeout).catch(() => {});
  };
}
