import { HttpException, HttpStatus } from '@nestjs/common';

/** Tells lock errors apart without `instanceof`, also in an HTTP response body. */
export type LockErrorCode = 'LOCK_TIMEOUT' | 'LOCK_UNAVAILABLE' | 'LOCK_LOST' | 'INVALID_LOCK_NAME';

/** The base of all lock errors. `message` names the lock and the cause; the HTTP response names neither. */
export abstract class LockError extends HttpException {
  /** The full text, with lock names, hosts and paths. */
  readonly detail: string;

  protected constructor(
    /** Stable across releases. */
    readonly code: LockErrorCode,
    statusCode: HttpStatus,
    publicMessage: string,
    message: string,
    cause?: unknown,
  ) {
    super({ statusCode, code, message: publicMessage }, statusCode, { cause });
    this.message = this.detail = message;
  }
}

/** Someone else held the lock for the whole wait. The handler did not run. HTTP 409. */
export class LockTimeoutError extends LockError {
  constructor(
    /** The name that could not be had. */
    readonly lockName: string,
    reason: string,
  ) {
    const publicMessage = 'The resource is busy. Try again later.';
    super('LOCK_TIMEOUT', HttpStatus.CONFLICT, publicMessage, `${describeLock(lockName)} is taken: ${reason}`);
  }
}

/** ZooKeeper could not be used, too many calls wait, or the application is closing. The handler did not run. HTTP 503. */
export class LockUnavailableError extends LockError {
  constructor(
    /** The name that was asked for, if the call had one. */
    readonly lockName: string | undefined,
    /** In general words, with no name, host or path. Those go in the cause, which is an error or a text. */
    reason: string,
    cause?: unknown,
  ) {
    const particulars =
      cause === undefined ? '' : ` (${cause instanceof Error ? cause.message : String(cause as string)})`;
    const message = `${lockName === undefined ? 'Locking' : describeLock(lockName)} is unavailable: ${reason}${particulars}`;
    const publicMessage = 'The service is unavailable. Try again later.';
    super('LOCK_UNAVAILABLE', HttpStatus.SERVICE_UNAVAILABLE, publicMessage, message, cause);
  }
}

/** The lock was lost while the handler ran, so its work may have overlapped another holder's. HTTP 503. */
export class LockLostError extends LockError {
  readonly #result: unknown;

  constructor(
    /** The name of the lock that was lost. */
    readonly lockName: string,
    /** Why it was lost. */
    readonly reason: string,
    result?: unknown,
  ) {
    const message = `${describeLock(lockName)} was lost: ${reason}`;
    super('LOCK_LOST', HttpStatus.SERVICE_UNAVAILABLE, 'The operation may or may not have completed.', message);
    this.#result = result;
  }

  /** What the handler returned. A getter, so that loggers do not print it. */
  get result(): unknown {
    return this.#result;
  }
}

/** The name is empty, not a string, or too long. HTTP 400. */
export class InvalidLockNameError extends LockError {
  constructor(reason: string) {
    const publicMessage = 'The request does not identify a valid resource.';
    super('INVALID_LOCK_NAME', HttpStatus.BAD_REQUEST, publicMessage, `Invalid lock name: ${reason}`);
  }
}

/** Names come from request data. Quoting keeps one from posing as a log line. */
export function describeLock(name: string): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `Lock ${JSON.stringify(name).replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, escape)}`;
}
