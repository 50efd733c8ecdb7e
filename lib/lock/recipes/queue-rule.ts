/** A number is a semaphore's count of permits. */
export type Mode = 'exclusive' | 'shared' | number;

export interface Entry {
  /** The node's name within the lock's folder. */
  node: string;
  mode: Mode;
  /** `UNORDERED` when the name has no usable sequence number. */
  sequence: number;
}

/** Sorts first, so that an entry whose place we cannot tell keeps everyone else out. */
export const UNORDERED = -1;

/** ZooKeeper's counter is a signed 32-bit number: from here on it repeats or turns negative. */
const LAST_SEQUENCE = 2 ** 31 - 1;
const MODE_IN_NAME = /^[0-9a-z.]+-(?:shared|permits([1-9]\d*))-lock-\d{10}$/;

/** Stored format. Curator and kazoo order entries by the digits that ZooKeeper appends to "-lock-". */
export function entryPrefix(id: string, mode: Mode): string {
  return `${id}-${typeof mode === 'number' ? `permits${mode}` : mode}-lock-`;
}

/** The folder's children in queue order. An entry of another client counts as exclusive. */
export function parseQueue(nodes: readonly string[]): Entry[] {
  return nodes.map(parseEntry).sort((a, b) => a.sequence - b.sequence);
}

export function parseEntry(node: string): Entry {
  const digits = node.slice(-10);
  const isNegative = node.at(-11) === '-' && /[-_]/.test(node.at(-12) ?? '');
  const sequence = /^\d{10}$/.test(digits) && !isNegative && +digits < LAST_SEQUENCE ? +digits : UNORDERED;
  const named = sequence === UNORDERED ? null : MODE_IN_NAME.exec(node);
  return { node, sequence, mode: named ? (named[1] ? +named[1] : 'shared') : 'exclusive' };
}

/**
 * Who holds: always the first so many entries. Readers hold beside readers, and permit holders beside permit holders up
 * to the smallest limit that any of them gave.
 */
export function countHolders(queue: readonly Entry[]): number {
  let limit = Infinity;
  for (let index = 0; index < queue.length; index++) {
    const { mode } = queue[index]!;
    limit = Math.min(limit, limitOf(mode));
    if (index >= limit || !canShare(mode, queue[0]!.mode)) return Math.max(index, 1);
  }
  return queue.length;
}

/** The fewest and nearest entries of which at least one must go before the waiter at `index` can hold. */
export function blockersOf(queue: readonly Entry[], index: number): Entry[] {
  const { mode } = queue[index]!;
  let limit = limitOf(mode);
  for (let ahead = index - 1; ahead >= 0; ahead--) {
    const entry = queue[ahead]!;
    if (!canShare(mode, entry.mode)) return [entry];
    limit = Math.min(limit, limitOf(entry.mode));
    if (index - ahead >= limit) return queue.slice(ahead, index);
  }
  return [];
}

/**
 * Whom the waiter at `index` watches: its blockers, and the entry that would block it next. That one normally goes a
 * whole hold earlier, which leaves time to learn that the blockers are the last in the way.
 */
export function entriesToWatch(queue: readonly Entry[], index: number): Entry[] {
  const blockers = blockersOf(queue, index);
  if (blockers.length === 0) return [];
  const without = queue.slice(0, index + 1).filter((entry) => entry !== blockers.at(-1));
  return [...new Set([...blockersOf(without, index - 1), ...blockers])];
}

function limitOf(mode: Mode): number {
  return mode === 'exclusive' ? 1 : mode === 'shared' ? Infinity : mode;
}

export function canShare(a: Mode, b: Mode): boolean {
  return a !== 'exclusive' && b !== 'exclusive' && typeof a === typeof b;
}
