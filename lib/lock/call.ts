import type { Mode } from './recipes/queue-rule';

/** What a caller asked for, checked and with the defaults filled in. */
export interface Call {
  /** Distinct and sorted. */
  readonly names: readonly string[];
  readonly root: string;
  readonly mode: Mode;
  /** Takes a place in the queue at once, instead of contending through this process's one plain node. */
  readonly isOrdered: boolean;
  readonly reentrant: boolean;
  readonly waitTimeout: number;
  readonly retryInterval: number;
  readonly holdTimeout: number;
  /** A timeout is no sign of trouble, and is not logged. */
  readonly isQuiet?: boolean;
  readonly signal?: AbortSignal;
  /** `Class.method`, for a call through the decorator. */
  readonly method?: string;
}

export function nameOf({ names }: Call): string {
  return names.length === 1 ? names[0]! : names.join(', ');
}
