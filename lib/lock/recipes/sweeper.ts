// Removes our empty folders. The addon has no multi, and a delete names only a path, which by the time that it arrives
// could be someone's plain lock. So a folder is read and then deleted only by the session that owns its sweeper node.
// The read shows that it is persistent and ours, so no server and no other client removes it. No other session can
// sweep it meanwhile, and if ours expires, ZooKeeper drops our delete. So the delete can only meet that very folder.
import { randomInt } from 'node:crypto';
import { Code, isInconclusive, type Reply } from '../../zookeeper/client';
import type { Session } from '../../zookeeper/session';
import { FOLDER_DATA, sweeperPath } from '../format/layout';
import { mapLimited } from '../map-limited';
import { Admission, TOP_RANK } from './admission';
import { tryMark } from './try-create';

/** For each of the sixteen sweeper nodes. Together they take half of the session's requests, and so keep up. */
const PARALLEL_DELETES = 16;
const MAX_FOLDERS_PER_PASS = 1000;
const MAX_PAUSE = 250;
const READS_PER_SEARCH = 256;

/** The folders that one sweeper node covers. */
interface Section {
  readonly root: string;
  readonly node: string;
  readonly folders: Set<string>;
  pass?: Promise<void>;
}

export class Sweeper {
  private readonly sections = new Map<string, Section>();

  constructor(private readonly session: Session) {}

  /** Removes the folder if it is ours and empty. Resolves after one pass; if that was not enough, more follow. */
  sweep(root: string, folder: string): Promise<void> {
    const node = sweeperPath(folder);
    const section = this.sections.get(node) ?? { root, node, folders: new Set() };
    this.sections.set(node, section);
    section.folders.add(folder);
    return this.startPass(section);
  }

  /** Gives every section that has folders left a few passes at once. */
  async finish(): Promise<void> {
    for (let tries = 0; tries < 5; tries++)
      await Promise.all([...this.sections.values()].map((s) => this.startPass(s)));
  }

  /** Finds the folders that crashed processes left. It reads on only while it finds some, as most names are locks. */
  async search(root: string, isInUse: (path: string) => boolean): Promise<void> {
    const { session } = this;
    const { children = [] } = await session.persist(['children', root]);
    const paths = children.filter((name) => !name.startsWith('.')).map((name) => `${root}/${name}`);
    const unknown = paths.filter((path) => !isInUse(path));
    // From a random place, or long-held locks at the start would hide everything behind them.
    const pending = [...unknown.splice(randomInt(unknown.length + 1)), ...unknown];
    for (let found = 1; found > 0 && pending.length > 0;) {
      const batch = pending.splice(0, READS_PER_SEARCH);
      const reads = await mapLimited(batch, PARALLEL_DELETES, (path) => session.send(['get', path, false]));
      const empty = batch.filter((_, index) => isOursAndEmpty(reads[index]!));
      await Promise.all(empty.map((folder) => this.sweep(root, folder)));
      found = empty.length;
    }
  }

  private startPass(section: Section): Promise<void> {
    return (section.pass ??= this.pass(section)
      // We may not write here any more. A search by a session that may will find them.
      .catch(() => section.folders.clear())
      .then(() => {
        section.pass = undefined;
        if (section.folders.size === 0 || this.session.ended) return void this.sections.delete(section.node);
        const again = (): unknown => this.sections.get(section.node) === section && this.startPass(section);
        setTimeout(again, Math.random() * MAX_PAUSE).unref();
      }));
  }

  private async pass({ root, node, folders }: Section): Promise<void> {
    const mark = await tryMark(this.session, root, node, TOP_RANK);
    if (!mark) return;
    const admission = Admission.of(this.session);
    const batch = [...folders].slice(0, MAX_FOLDERS_PER_PASS);
    await mapLimited(batch, PARALLEL_DELETES, async (folder) => {
      folders.delete(folder);
      if (isInconclusive(await admission.makeWayFor(this.deleteIfEmpty(folder)))) folders.add(folder);
    });
    await mark.remove();
  }

  /** The delete is sent once. Had it gone through unheard, a repeat could meet a plain lock. */
  private async deleteIfEmpty(folder: string): Promise<Code> {
    const read = await this.session.persist(['get', folder, false]);
    return isOursAndEmpty(read) ? (await this.session.send(['delete', folder])).code : Code.Ok;
  }
}

function isOursAndEmpty({ data, stat }: Reply): boolean {
  return data === FOLDER_DATA && stat?.owner === 'none' && stat.numChildren === 0;
}
