import { Code, expectOk } from '../../zookeeper/client';
import type { Session } from '../../zookeeper/session';
import type { Wakeup } from '../../zookeeper/wakeup';
import { starvationPath } from '../format/layout';
import type { Attempt } from './attempt';
import type { Folder } from './folder';
import type { OwnedNode } from './owned-node';
import { Races } from './starvation';
import { tryMark } from './try-create';

/** A queue's wait for a plain lock that stands where its folder should be. */
export class PlainHolderWatch {
  private races?: Races;
  private marker?: OwnedNode;
  private isRefused = false;

  constructor(
    private readonly session: Session,
    private readonly folder: Folder,
    private readonly wakeup: Wakeup,
  ) {}

  /** The node's ACL keeps us from watching it. */
  get isBlind(): boolean {
    return this.isRefused;
  }

  /** Rings when the node changes, and asks for a queue if need be. Resolves with whether the node is still there. */
  async watch({ target, demand }: Attempt): Promise<boolean> {
    const { session } = this;
    const { root, path } = this.folder;
    const races = (this.races ??= new Races());
    // A plain caller comes here only because somebody starves.
    const isStarving = !target.isOrdered || races.lost > 0;
    session.watch(path, this.wakeup.ring);
    const reading = session.persist(['get', path, true]);
    if (isStarving) this.marker ??= await tryMark(session, root, starvationPath(path), demand.rank);
    const { code, stat } = expectOk(await reading, path, Code.NoNode, Code.NoAuth);
    races.record(stat);
    this.isRefused = code === Code.NoAuth;
    return code !== Code.NoNode && stat?.owner !== 'none';
  }

  async stop(): Promise<void> {
    if (!this.races) return;
    const { marker } = this;
    this.races = undefined;
    this.marker = undefined;
    this.isRefused = false;
    this.session.unwatch(this.folder.path, this.wakeup.ring);
    await marker?.remove();
  }
}
