/** A scheduled job that every replica has. Its lock has the job's name. Times are in milliseconds. */
export interface Job {
  name: string;
  /** Whole seconds that divide a minute. */
  period: number;
  /** The first due time in each minute. */
  offset: number;
  /** Long enough for faults to cut runs off. */
  longestRun: number;
  /** With `catchUp` and `rerunIfInterrupted`. */
  isInsistent: boolean;
}

const INSISTENT_PER_FREQUENT = 6;

export function frequentJobs(count: number): Job[] {
  const job = { period: 1000, offset: 0, longestRun: 600, isInsistent: false };
  return Array.from({ length: count }, (_, index) => ({ name: `frequent ${index}`, ...job }));
}

/** Their period outlasts most outages, so a tick is still the latest when it can be made up for. */
export function insistentJobs(frequentCount: number, sessionTimeout: number): Job[] {
  const period = sessionTimeout <= 2000 ? 20_000 : 60_000;
  return Array.from({ length: frequentCount * INSISTENT_PER_FREQUENT }, (_, index) => ({
    name: `insistent ${index}`,
    period,
    offset: (index * 1000) % period,
    longestRun: 2000,
    isInsistent: true,
  }));
}
