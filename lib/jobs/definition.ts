import type { JobServices } from './job-services';
import type { JobReporter } from './job-reporter';

export interface JobDefinition {
  readonly name: string;
  /** Whether it is a decorated method, and not made at run time. */
  readonly isDeclared: boolean;
  readonly options: { waitTimeout?: number; catchUp?: boolean; rerunIfInterrupted?: boolean };
  /** Leads to `fire('makeUp', …)`, by the same way as a tick leads to `fire('tick', …)`. */
  makeUp(): Promise<unknown>;
}

/** A `makeUp` runs what the options say is owed, if anything still is: a rerun, or else the latest tick. */
export type Purpose = 'tick' | 'makeUp';

/** What the parts of a job know of it. */
export interface JobContext {
  readonly services: JobServices;
  readonly definition: JobDefinition;
  readonly reporter: JobReporter;
}
