import { LockLostError } from '../../errors';
import type { Turn } from './turn';
import { type Wait, WaitingRoom } from './waiting-room';

/** Takes the lock back from a grant that has ended. Returns a promise if that involves ZooKeeper. */
export interface Grantor {
  takeBack(): Promise<unknown> | undefined;
}

/** One caller's hold on one name. Re-entrant calls are its guests, one at a time, and it ends after the last. */
export class Grant implements Grantor {
  isReleased = false;
  onLost?: (reason: string) => void;
  token?: Promise<bigint>;
  private guest?: Grant;
  private guests?: WaitingRoom;

  constructor(
    readonly turn: Turn,
    private readonly grantor: Grantor,
  ) {}

  /** The outermost grant. It keeps the token, because a host and its guests are one holder. */
  get host(): Grant {
    return this.grantor instanceof Grant ? this.grantor.host : this;
  }

  enter(wait: Wait): Grant | Promise<Grant> {
    const { lost } = this.turn.node;
    if (lost) throw new LockLostError(wait.name, lost);
    if (!this.guest) return (this.guest = new Grant(this.turn, this));
    this.guests ??= new WaitingRoom();
    this.guests.isHeldHere = true;
    return this.guests.wait(wait);
  }

  release(): Promise<unknown> | undefined {
    this.isReleased = true;
    return this.guest ? undefined : this.grantor.takeBack();
  }

  takeBack(): Promise<unknown> | undefined {
    this.guest = undefined;
    if (this.guests?.size) this.guests.admitNext((this.guest = new Grant(this.turn, this)));
    return this.isReleased ? this.release() : undefined;
  }

  lose(reason: string): void {
    this.onLost?.(reason);
    this.guest?.lose(reason);
    this.guests?.dismissAll((name) => new LockLostError(name, reason));
  }
}
