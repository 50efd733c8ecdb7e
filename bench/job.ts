// What the benchmark and its workers exchange. CuratorWorker.java has the Java side.

/** How a workload uses its lock. */
export interface Usage {
  callers: number;
  /** Milliseconds under the lock. */
  section: number;
  /** Above 0, the length of the process's first section. */
  firstSection: number;
  /** A caller makes this many calls even if the time is up. */
  leastCalls: number;
  newNameEachTime: boolean;
  namesPerLock: number;
  /** Above 1, the lock is a semaphore. */
  permits: number;
  /** Above 0, the lock is a read-write lock, and each write follows this many reads. */
  readsPerWrite: number;
  readsToken: boolean;
}

/** One line of flat JSON on a worker's input. The worker answers with the time on its clock when it is done. */
export interface Job extends Usage {
  contestant: string;
  name: string;
  startAt: number;
  /** No call starts after this time. */
  endAt: number;
  /** Milliseconds that a caller waits before each of its calls in turn, with spaces between them. */
  pauses: string;
  /** If not empty, there are no callers that loop: a call starts after each of these gaps, written like `pauses`. */
  arrivalGaps: string;
  /** Answer as soon as the lock is held, and never release it. */
  keepsLock: boolean;
  callsFile: string;
  profileFile?: string;
}

export const PLAIN_USAGE: Usage = {
  callers: 1,
  section: 0,
  firstSection: 0,
  leastCalls: 1,
  newNameEachTime: false,
  namesPerLock: 1,
  permits: 1,
  readsPerWrite: 0,
  readsToken: false,
};

/** A session's timeout, or a Redis lock's lease: the default of both this module and redis-semaphore. */
export const LEASE = 10_000;

export enum Outcome {
  Held = 0,
  HeldAsReader = 1,
  GaveUp = 2,
}

/** A calls file has these four fields for each call, in this order, as doubles in the machine's byte order. */
export interface Call {
  askedAt: number;
  enteredAt: number;
  leftAt: number;
  outcome: Outcome;
}

export const FIELDS_PER_CALL = 4;
