import { Access } from '../../zookeeper/access/access';
import { type Code, NodeKind, type Reply } from '../../zookeeper/client';
import { monotonicNow } from '../../zookeeper/clock';
import type { Session } from '../../zookeeper/session';
import { FOLDER_DATA } from '../format/layout';

// Both, as a quick caller can be alone for many grants while a distant one is still on its way into the queue.
const CALM_GRANTS = 16;
const CALM_TIME = 1000;

/** What a session has seen of one queue's folder. These are hints: a wrong one costs a round trip, and nothing else. */
export class Folder {
  private isThere = false;
  private loneGrants = 0;
  private calmSince = monotonicNow();

  constructor(
    readonly root: string,
    readonly path: string,
  ) {}

  get exists(): boolean {
    return this.isThere;
  }

  /** For a while, only plain callers have come, and none has met anyone. They would be better off without the queue. */
  get isCalm(): boolean {
    return this.loneGrants >= CALM_GRANTS && monotonicNow() - this.calmSince > CALM_TIME;
  }

  /** Persistent, because only then can the `Sweeper` remove it safely. */
  async create(session: Session): Promise<Code> {
    const creating = session.send(['create', this.path, FOLDER_DATA, NodeKind.Persistent]);
    // No caller waits for the ACL. A failure shows in the requests that follow.
    if (session.hasAuth)
      Access.of(session)
        .inheritIfMarked(this.path, FOLDER_DATA)
        .catch(() => {});
    return (await creating).code;
  }

  noteFound(): void {
    this.isThere = true;
  }

  noteMissing(): void {
    this.isThere = false;
  }

  /** @param isForPlainCaller The listing came with the entry of one plain caller. */
  noteListing({ stat, children }: Reply, isForPlainCaller: boolean): void {
    this.isThere = stat?.owner === 'none';
    if (isForPlainCaller && children?.length === 1) this.loneGrants++;
    else {
      this.loneGrants = 0;
      this.calmSince = monotonicNow();
    }
  }
}
