import { LockError } from '../errors';

/** For our logs, which may show the names and hosts that a lock error's message leaves out. */
export function describeError(error: unknown): string {
  return error instanceof LockError ? error.detail : String(error);
}
