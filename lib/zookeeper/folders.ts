import { Access, parentOf } from './access/access';
import { Code, expectOk, NodeKind } from './client';
import type { Session } from './session';

/** Creates the persistent folder, and its ancestors, where they are missing. Those it makes get our password. */
export async function createRoot(session: Session, path: string): Promise<void> {
  if ((await createIfMissing(session, path)) && session.hasPassword) await Access.of(session).claim(path);
}

/** Creates a persistent folder directly under a root, if it is missing. */
export async function createFolder(session: Session, path: string): Promise<void> {
  if (await createIfMissing(session, path)) await protect(session, path);
}

/** Gives a node of ours the ACL of its folder, unless it has one of its own. */
export async function protect(session: Session, path: string): Promise<void> {
  if (session.hasAuth) await Access.of(session).inherit(path);
}

/** Resolves with whether it was missing. */
async function createIfMissing(session: Session, path: string): Promise<boolean> {
  // Reading first: under a parent that we may not write to, a create is refused even if the folder is there.
  if (path === '' || (await session.persist(['get', path, false])).code !== Code.NoNode) return false;
  await createRoot(session, parentOf(path));
  expectOk(await session.persist(['create', path, '', NodeKind.Persistent]), path, Code.NodeExists);
  return true;
}
