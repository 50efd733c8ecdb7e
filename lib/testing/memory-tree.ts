import { ANY_VERSION, type Change, Code, NodeKind, type Reply, type Request, type Stat } from '../zookeeper/client';

/** What the tree needs of a session: an identity, and a way to tell it of a change. */
export interface TreeSession {
  readonly id: string;
  onWatch(path: string, change: Change): void;
}

interface Znode extends Omit<Stat, 'owner' | 'ownerId' | 'numChildren' | 'aclVersion'> {
  data: string;
  owner?: TreeSession;
  sequence: number;
  readonly children: Set<string>;
  readonly watchers: Set<TreeSession>;
}

/** ZooKeeper's data model in memory, without ACLs. */
export class MemoryTree {
  private zxid = 0;
  private readonly nodes = new Map([['', this.newNode('')]]);

  apply(session: TreeSession, request: Request): Reply {
    if (request[0] === 'create') return this.create(session, request[1], request[2], request[3]);
    const path = request[1];
    const node = this.nodes.get(path);
    if (!node) return { code: Code.NoNode };
    switch (request[0]) {
      case 'get':
        if (request[2]) node.watchers.add(session);
        return { code: Code.Ok, data: node.data, stat: statOf(node, session) };
      case 'set':
        if (request[3] !== ANY_VERSION && request[3] !== node.version) return { code: Code.BadVersion };
        Object.assign(node, { data: request[2], version: node.version + 1, mzxid: ++this.zxid, mtime: Date.now() });
        notify(node, path, 'changed');
        return { code: Code.Ok, stat: statOf(node, session) };
      case 'delete':
        if (node.children.size > 0) return { code: Code.NotEmpty };
        this.delete(path, node);
        return { code: Code.Ok };
      case 'children':
        return { code: Code.Ok, children: [...node.children], stat: statOf(node, session) };
      case 'getAcl':
      case 'setAcl':
        return { code: Code.Unimplemented };
    }
  }

  /** Removes the session's watches and ephemeral nodes. */
  evict(session: TreeSession): void {
    for (const node of this.nodes.values()) node.watchers.delete(session);
    for (const [path, node] of this.nodes) if (node.owner === session) this.delete(path, node);
  }

  private create(session: TreeSession, requestedPath: string, data: string, kind: NodeKind): Reply {
    const [parentPath] = split(requestedPath);
    const parent = this.nodes.get(parentPath);
    if (!parent) return { code: Code.NoNode };
    if (parent.owner) return { code: Code.NoChildrenForEphemerals };
    const isSequential = kind === NodeKind.EphemeralSequential;
    const path = isSequential ? requestedPath + String(parent.sequence++).padStart(10, '0') : requestedPath;
    if (this.nodes.has(path)) return { code: Code.NodeExists };
    this.nodes.set(path, this.newNode(data, isSequential || kind === NodeKind.Ephemeral ? session : undefined));
    parent.children.add(split(path)[1]);
    parent.pzxid = this.zxid;
    return isSequential ? { code: Code.Ok, path } : { code: Code.Ok };
  }

  private delete(path: string, node: Znode): void {
    const [parentPath, name] = split(path);
    const parent = this.nodes.get(parentPath)!;
    this.nodes.delete(path);
    parent.children.delete(name);
    parent.pzxid = ++this.zxid;
    notify(node, path, 'deleted');
  }

  private newNode(data: string, owner?: TreeSession): Znode {
    const zxid = ++this.zxid;
    const now = Date.now();
    const stat = { czxid: zxid, mzxid: zxid, pzxid: zxid, ctime: now, mtime: now, version: 0 };
    return { ...stat, data, owner, sequence: 0, children: new Set(), watchers: new Set() };
  }
}

function split(path: string): [parent: string, name: string] {
  const slash = path.lastIndexOf('/');
  return [path.slice(0, slash), path.slice(slash + 1)];
}

function statOf(node: Znode, session: TreeSession): Stat {
  const { czxid, mzxid, pzxid, ctime, mtime, version } = node;
  const owner = !node.owner ? 'none' : node.owner === session ? 'us' : 'other';
  return {
    czxid,
    mzxid,
    pzxid,
    ctime,
    mtime,
    version,
    aclVersion: 0,
    numChildren: node.children.size,
    owner,
    ownerId: node.owner?.id ?? '0',
  };
}

function notify(node: Znode, path: string, change: Change): void {
  const watchers = [...node.watchers];
  node.watchers.clear();
  for (const watcher of watchers) watcher.onWatch(path, change);
}
