import { inspect } from 'node:util';
import { HttpException, HttpStatus } from '@nestjs/common';

/** Tells lock errors apart without `instanceof`, also in an HTTP response body. */
export type LockErrorCode = 'LOCK_TIMEOUT' | 'LOCK_UNAVAILABLE' | 'LOCK_LOST' | 'INVALID_LOCK_NAME';

/**
 * The base of all lock errors. `message` gives the cause in general words and is safe to send to a client, as is the
 * error's JSON. `detail` is for logs.
 */
export abstract class LockError extends HttpException {
  /** The full text, with lock names, hosts and paths. */
  readonly detail: string;

  protected constructor(
    /** Stable across releases. */
    readonly code: LockErrorCode,
    statusCode: HttpStatus,
    texts: { response: string; message: string; detail: string },
    cause?: unknown,
  ) {
    super({ statusCode, code, message: texts.response }, statusCode, { cause });
    this.message = texts.message;
    this.detail = texts.detail;
    // HttpException keeps the cause in its options too.
    hide(this, 'detail', 'cause', 'options');
  }

  /** @internal What `console` and Nest's logger print when they are given the error itself. */
  [inspect.custom](): string {
    return String(this.stack).replace(/^.*/, () => describeError(this));
  }
}

/** Someone else held the lock for the whole wait. The handler did not run. HTTP 409. */
export class LockTimeoutError extends LockError {
  constructor(
    /** The name that could not be had. */
    readonly lockName: string,
    reason: string,
  ) {
    super('LOCK_TIMEOUT', HttpStatus.CONFLICT, {
      response: 'The resource is busy. Try again later.',
      message: `The lock is taken: ${reason}`,
      detail: `${describeLock(lockName)} is taken: ${reason}`,
    });
    hide(this, 'lockName');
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
    const subject = lockName === undefined ? 'Locking' : describeLock(lockName);
    const causeText = cause instanceof LockError ? cause.detail : cause instanceof Error ? cause.message : cause;
    const particulars = cause === undefined ? '' : ` (${String(causeText as string)})`;
    const texts = {
      response: 'The service is unavailable. Try again later.',
      message: `Locking is unavailable: ${reason}`,
      detail: `${subject} is unavailable: ${reason}${particulars}`,
    };
    super('LOCK_UNAVAILABLE', HttpStatus.SERVICE_UNAVAILABLE, texts, cause);
    hide(this, 'lockName');
  }
}

/** A text with no host, path or quoted name in it: each of those needs a sign or a number that this leaves out. */
const PLAIN_WORDS = /^([a-z ,']|\d+ ms)+$/i;

/** The lock was lost while the handler ran, so its work may have overlapped another holder's. HTTP 503. */
export class LockLostError extends LockError {
  readonly #result: unknown;

  constructor(
    /** The name of the lock that was lost. */
    readonly lockName: string,
    /** Why it was lost. It may name a host or a path. */
    readonly reason: string,
    result?: unknown,
  ) {
    super('LOCK_LOST', HttpStatus.SERVICE_UNAVAILABLE, {
      response: 'The operation may or may not have completed.',
      message: `The lock was lost: ${PLAIN_WORDS.test(reason) ? reason : 'ZooKeeper could not confirm it'}`,
      detail: `${describeLock(lockName)} was lost: ${reason}`,
    });
    hide(this, 'lockName', 'reason');
    this.#result = result;
  }

  /** What the handler returned. A getter, so that loggers do not print it. */
  get result(): unknown {
    return this.#result;
  }
}

/** The name is empty, too long, neither text nor an integer, or lacks a part. HTTP 400. */
export class InvalidLockNameError extends LockError {
  constructor(reason: string) {
    const message = `Invalid lock name: ${reason}`;
    const response = 'The request does not identify a valid resource.';
    super('INVALID_LOCK_NAME', HttpStatus.BAD_REQUEST, { response, message, detail: message });
  }
}

/** Keeps properties from a filter that spreads or serialises the error. */
function hide(error: LockError, ...keys: string[]): void {
  for (const key of keys) Object.defineProperty(error, key, { enumerable: false });
}

/** Any error as a line for our logs, which keep what a `LockError` leaves out of its message. */
export function describeError(error: unknown): string {
  return error instanceof LockError ? `${error.name}: ${error.detail}` : String(error);
}

export function describeLock(name: string): string {
  return `Lock ${quoteInFull(name)}`;
}

/** Names come from request data. Quoting keeps one from posing as a log line. */
export function quoteInFull(text: string): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(text).replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, escape);
}
