import { LockUnavailableError } from '../errors';
import { monotonicNow } from '../zookeeper/clock';
import type { Connection } from '../zookeeper/connection';
import { type Call, nameOf } from './call';
import { enclosingLocks, type Scope } from './context';
import { lockPath } from './format/layout';
import type { LockOwner } from './held-lock';
import type { Grant } from './local/grant';
import type { LocalLocks } from './local/local-locks';
import { type AnyWaiter, type Caller, UNWANTED, Waiter } from './local/waiter';
import { byteLimitFor, bytesOf } from './recipes/admission';
import { entryBytes } from './recipes/queue-entry';
import { type NameTaker, takeSeveral, type Wait } from './several-names';

/** What an acquisition needs of the locker. */
export interface AcquisitionOwner extends LockOwner {
  readonly connection: Connection;
  readonly localLocks: LocalLocks;
  readonly waiters: Set<AnyWaiter>;
  /** Why the call may not begin to wait, if it may not. */
  refusalFor(caller: Caller): string | undefined;
}

/** One call, from its names to a grant for each. */
export class Acquisition implements Caller, NameTaker {
  readonly startedAt = monotonicNow();

  /** @param outer The handler that made the call, if one did. */
  constructor(
    private readonly owner: AcquisitionOwner,
    readonly call: Call,
    readonly outer: Scope | undefined,
    readonly wantsToken: boolean,
  ) {}

  get deadline(): number {
    return this.startedAt + this.call.waitTimeout;
  }

  get connection(): Connection {
    return this.owner.connection;
  }

  get everyone(): Set<AnyWaiter> {
    return this.owner.waiters;
  }

  /** One grant if the call has one name. May throw as well as reject. */
  takeAll(): Promise<Grant | Grant[]> {
    const { names } = this.call;
    if (names.length === 1) return this.wait(new Waiter(this, names[0]!, this.rank(false)));
    this.expectToFit();
    return takeSeveral(names, this);
  }

  take(name: string, holdsOthers: boolean, onBlocked?: () => void): Wait {
    const waiter = new Waiter<Grant>(this, name, this.rank(holdsOthers), onBlocked);
    return { granted: this.wait(waiter), cancel: () => waiter.dismiss(UNWANTED) };
  }

  isBusy(name: string): boolean {
    const path = lockPath(this.call.root, name);
    const enclosing = this.grantToEnter(path);
    return enclosing ? enclosing.hasGuest : !this.call.isOrdered && this.owner.localLocks.isInUse(path);
  }

  isEnclosed(name?: string): boolean {
    if (name === undefined) return enclosingLocks(this.outer).length > 0;
    return this.enclosingGrant(lockPath(this.call.root, name)) !== undefined;
  }

  private wait(waiter: Waiter<Grant>): Promise<Grant> {
    const { call, owner } = this;
    const path = lockPath(call.root, waiter.name);
    const refusal = owner.refusalFor(this);
    const enclosing = this.grantToEnter(path);
    if (call.signal?.aborted) waiter.dismiss(call.signal.reason);
    else if (refusal) waiter.dismiss(new LockUnavailableError(waiter.name, refusal));
    else if (enclosing) enclosing.admitGuest(waiter);
    else return owner.localLocks.join(path, waiter);
    return waiter.outcome;
  }

  /** See `Applicant`. The more a caller holds, the more others depend on its getting one more node. */
  private rank(holdsOthers: boolean): number {
    return (this.outer ? 2 * enclosingLocks(this.outer).length : 0) + Number(holdsOthers);
  }

  /** The grant whose guest this call would be, so that it needs no node of its own. */
  private grantToEnter(path: string): Grant | undefined {
    return this.call.reentrant ? this.enclosingGrant(path) : undefined;
  }

  private enclosingGrant(path: string): Grant | undefined {
    for (const lock of enclosingLocks(this.outer)) {
      const grant = lock.grantFor(path, this.owner);
      if (grant) return grant;
    }
    return undefined;
  }

  /** A single name always fits. */
  private expectToFit(): void {
    const { root, names, mode, isOrdered } = this.call;
    const paths = names.map((name) => lockPath(root, name)).filter((path) => !this.grantToEnter(path));
    const bytes = paths.reduce((sum, path) => sum + (isOrdered ? entryBytes(path, mode) : bytesOf(path)), 0);
    const held = enclosingLocks(this.outer).reduce((sum, lock) => sum + lock.bytes, 0);
    if (bytes + held <= byteLimitFor(this.rank(false))) return;
    const reason = `the call needs ${bytes + held} bytes of paths, and the limit for a process is ${byteLimitFor(0)} bytes`;
    throw new LockUnavailableError(nameOf(this.call), reason);
  }
}
