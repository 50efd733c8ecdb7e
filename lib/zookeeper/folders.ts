import { Code, expectOk, NodeKind } from './client';
import type { Session } from './session';

/** Creates the persistent folder, and its ancestors, where they are missing. With `auth`, restricts those it makes. */
export async function createFolder(session: Session, path: string): Promise<void> {
  // Reading first: under a parent that we may not write to, a create is refused even if the folder is there.
  if (path === '' || (await session.persist(['get', path, false])).code !== Code.NoNode) return;
  await createFolder(session, path.slice(0, path.lastIndexOf('/')));
  expectOk(await session.persist(['create', path, '', NodeKind.Persistent]), path, Code.NodeExists);
  await protect(session, path);
}

/**
 * With `auth`, restricts the node to our credentials; the addon creates every node open to all. A refusal is no error:
 * an administrator may have set an ACL and kept the right to change it.
 */
export async function protect(session: Session, path: string): Promise<void> {
  if (session.hasAuth) expectOk(await session.persist(['protect', path]), path, Code.NoAuth, Code.NoNode);
}
