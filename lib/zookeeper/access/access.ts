import { type Acl, type AclEntry, ALL_RIGHTS, Code, expectOk, isInconclusive, type Reply, type Stat } from '../client';
import type { Session } from '../session';
import { AclReader } from './acl-reader';

/** A node's ACL, with the `stat` at which it had it. */
interface Reading {
  acl: Acl;
  stat: Stat;
}

const CREATE = 4;
const ADMIN = 16;

const instances = new WeakMap<Session, Access>();

/**
 * Restricts nodes, as the addon creates each one open to all. It replaces no other ACL: every write names the version
 * of an ACL that is known to be open. A refusal is no error, as it means that somebody else has been quicker.
 */
export class Access {
  private readonly reader: AclReader;
  private readonly readings = new Map<string, Reading>();
  /** Counts the reads by the side session. One takes long enough for any node to have been replaced meanwhile. */
  private slowReads = 0;
  private readonly roots = new Set<string>();
  private ownEntry?: AclEntry;
  private search?: Promise<AclEntry | undefined>;
  private hasWarned = false;

  private constructor(private readonly session: Session) {
    this.reader = new AclReader(session);
  }

  static of(session: Session): Access {
    if (!instances.has(session)) instances.set(session, new Access(session));
    return instances.get(session)!;
  }

  /** Restricts a root that is open to all to our password, if we have one. */
  async claim(path: string): Promise<void> {
    this.roots.add(path);
    const reading = await this.read(path);
    if (reading && isOpenToAll(reading.acl)) await this.replace(path, reading, await this.passwordOnly(path));
  }

  /** Gives a node that is still as the addon made it the ACL of its folder. */
  async inherit(path: string): Promise<void> {
    if ((await this.stat(path))?.aclVersion !== 0) return;
    const acl = await this.aclForChildren(parentOf(path));
    const reading = acl && (await this.read(path));
    if (reading && isOpenToAll(reading.acl)) await this.replace(path, reading, acl);
  }

  /**
   * Like `inherit`, for nodes that are made too often to read each one's ACL. Only the addon makes a node with this
   * data, so an ACL that has never changed is open.
   */
  async inheritIfMarked(path: string, data: string): Promise<void> {
    for (;;) {
      const { session, slowReads } = this;
      const [acl, node] = await Promise.all([
        this.aclForChildren(parentOf(path), 'queue'),
        session.persist(['get', path, false]),
      ]);
      if (!acl || node.data !== data || node.stat?.aclVersion !== 0) return;
      if (slowReads !== this.slowReads) continue;
      // Sent once: by the time of a repeat, the path may be another client's node.
      if (!isInconclusive((await session.send(['setAcl', path, acl, 0])).code)) return;
    }
  }

  private async aclForChildren(folder: string, purpose?: 'queue'): Promise<Acl | undefined> {
    const acl = (await this.read(folder))?.acl;
    if (!acl) return undefined;
    if (isOpenToAll(acl)) return this.passwordOnly(folder);
    if (!acl.some(isMasked)) return acl;
    const password = await this.passwordOnly(folder);
    // Without our own entry, the ACL would lock us out.
    if (this.session.hasPassword && !password) return undefined;
    const own = password?.filter(({ id }) => acl.some((entry) => entry.id === mask(id))) ?? [];
    const others = acl.filter((entry) => isMasked(entry) && !own.some(({ id }) => entry.id === mask(id)));
    // As during a change of password: a user who takes locks here would be shut out of the queue, and of its removal.
    if (purpose === 'queue' && others.some(({ perms }) => (perms & (CREATE | ADMIN)) === CREATE)) return undefined;
    if (others.length > 0 && !this.hasWarned) {
      this.hasWarned = true;
      this.session.warn(
        `Other digest users of ${folder} get no access to the folders that we make in it. ZooKeeper shows their ` +
          'entries only to a client with the "a" right there: grant us that',
      );
    }
    return [...acl.filter((entry) => !isMasked(entry)), ...own];
  }

  private async passwordOnly(folder: string): Promise<Acl | undefined> {
    if (this.session.hasPassword && !this.ownEntry) {
      // In the root, where a name with a leading dot is not taken for a lock or a record.
      const parent = parentOf(folder);
      const root = this.roots.has(parent) && !this.roots.has(folder) ? parent : folder;
      // One search for all who ask, as each makes an ephemeral node that no limit counts.
      const found = await (this.search ??= this.reader.findOwnEntry(root).finally(() => (this.search = undefined)));
      if (found) this.slowReads++;
      this.ownEntry ??= found;
    }
    return this.ownEntry && [this.ownEntry];
  }

  /** Resolves with `undefined` if the node is missing, or not ours to read. */
  private async read(path: string): Promise<Reading | undefined> {
    const current = await this.stat(path);
    if (!current) return undefined;
    const known = this.readings.get(path);
    if (known?.stat.czxid === current.czxid && known.stat.aclVersion === current.aclVersion) return known;
    const { acl, stat } = expectOk(await this.reader.read(path), path, Code.NoNode, Code.NoAuth);
    this.slowReads++;
    if (!acl || !stat) return undefined;
    this.readings.set(path, { acl, stat });
    return { acl, stat };
  }

  private async stat(path: string): Promise<Stat | undefined> {
    return expectOk(await this.session.persist(['get', path, false]), path, Code.NoNode, Code.NoAuth).stat;
  }

  private async replace(path: string, { stat }: Reading, acl: Acl | undefined): Promise<void> {
    if (!acl) return;
    let reply: Reply;
    do {
      // A node that an administrator has made anew meanwhile has the same ACL version.
      if ((await this.stat(path))?.czxid !== stat.czxid) return;
      reply = await this.session.send(['setAcl', path, acl, stat.aclVersion]);
    } while (isInconclusive(reply.code));
    if (expectOk(reply, path, Code.BadVersion, Code.NoAuth, Code.NoNode).code !== Code.Ok) return;
    this.readings.set(path, { acl, stat: { ...stat, aclVersion: stat.aclVersion + 1 } });
  }
}

export function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf('/'));
}

/** An ACL with any further entry is somebody's decision. */
function isOpenToAll(acl: Acl): boolean {
  return acl.every(({ scheme, perms }) => scheme === 'world' && perms === ALL_RIGHTS);
}

/** What a client that may not change an ACL sees of its digest entries. */
function mask(digestId: string): string {
  return digestId.replace(/:.*/, ':x');
}

function isMasked({ scheme, id }: AclEntry): boolean {
  return scheme === 'digest' && id === mask(id);
}
