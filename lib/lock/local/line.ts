import { LockUnavailableError } from '../../errors';
import type { Connection } from '../../zookeeper/connection';
import type { Session } from '../../zookeeper/session';
import type { Call } from '../call';
import type { Contender } from '../recipes/contender';
import { createWithRetry } from '../recipes/create-retry';
import type { Grant } from './grant';
import type { OwnedNode } from '../recipes/owned-node';
import { Turn } from './turn';
import { type Wait, WaitingRoom } from './waiting-room';
import { Wakeup } from '../../zookeeper/wakeup';

/** After a full turn, a process lets this many holders that have waited longer go first. */
const DEFERENCE_AFTER_TURN = 2;

export interface LineOwner {
  readonly connection: Connection;
  prepare(session: Session, root: string): Promise<void> | undefined;
  enterQueue(contender: Contender): Promise<OwnedNode | undefined>;
  onLineIdle(path: string, line: Line): void;
}

/**
 * Gets one node after another for the callers in its waiting room. All plain callers of a name share a line, so that
 * only one of them contends; an ordered caller has a line to itself.
 */
export class Line {
  /** Resolves when the line has no callers and no node left. */
  finished?: Promise<void>;
  private readonly room = new WaitingRoom(() => this.onRoomChange());
  private readonly wakeup = new Wakeup();
  private contender?: Contender;
  private retryInterval = Infinity;

  constructor(
    private readonly owner: LineOwner,
    private readonly path: string,
    private readonly kind: Pick<Call, 'root' | 'mode' | 'isOrdered'>,
  ) {}

  join(wait: Wait): Promise<Grant> {
    const { retryInterval } = wait.call;
    if (this.room.size === 0 || retryInterval < this.retryInterval) this.retryInterval = retryInterval;
    if (this.contender && retryInterval < this.contender.retryInterval) {
      this.contender.retryInterval = retryInterval;
      this.wakeup.ring();
    }
    const granted = this.room.wait(wait);
    this.finished ??= this.serve();
    return granted;
  }

  private async serve(): Promise<void> {
    const { room, owner } = this;
    let deference = 0;
    while (room.size > 0) {
      const { session, watchers } = owner.connection;
      if (!session.isReachable) {
        watchers.add(this.wakeup.ring);
        await this.wakeup.sleep();
        watchers.delete(this.wakeup.ring);
        continue;
      }
      let node: OwnedNode | undefined;
      try {
        node = await this.contend(session, deference);
      } catch (error) {
        // The waiters of a session that has ended carry on in the next.
        if (!session.ended) room.dismissAll((name) => new LockUnavailableError(name, (error as Error).message, error));
      }
      this.contender = undefined;
      deference = 0;
      if (node && room.size > 0) {
        const turn = new Turn(node, this.path, this.kind.mode, room);
        await turn.over;
        if (turn.wasCutShort) deference = DEFERENCE_AFTER_TURN;
      } else await node?.remove();
    }
    owner.onLineIdle(this.path, this);
  }

  private async contend(session: Session, deference: number): Promise<OwnedNode | undefined> {
    const { path, wakeup, room, retryInterval } = this;
    const { root, mode, isOrdered } = this.kind;
    const contender: Contender = { session, root, path, mode, retryInterval, wakeup, room, abandoned: false };
    this.contender = contender;
    const preparing = this.owner.prepare(session, root);
    if (preparing) await preparing;
    const node = isOrdered ? 'folder' : await createWithRetry(contender, deference);
    return node === 'folder' ? this.owner.enterQueue(contender) : node;
  }

  private onRoomChange(): void {
    if (this.contender && this.room.size === 0) this.contender.abandoned = true;
    this.wakeup.ring();
  }
}
