import { Access } from '../../zookeeper/access/access';
import { Code, expectOk, NodeKind } from '../../zookeeper/client';
import { createRoot, protect } from '../../zookeeper/folders';
import type { Session } from '../../zookeeper/session';
import { ticksPath } from '../format/layout';

/** Creates the root if it is missing, and throws if this session may not use it. */
export async function prepareRoot(session: Session, root: string): Promise<void> {
  await createRoot(session, root);
  if (!session.hasAuth) return void expectOk(await session.persist(['get', root, false]), root, Code.NoNode);
  await Access.of(session).claim(root);
  // Digest auth accepts any password, so a write is the only test of it. This folder also pins the root: an empty one
  // could be deleted, and made anew with no ACL, by anyone with rights on its parent.
  const pin = ticksPath(root);
  expectOk(await session.persist(['create', pin, '', NodeKind.Persistent]), root, Code.NodeExists, Code.NoNode);
  await protect(session, pin);
}

/** Throws if the server takes no ephemeral nodes. It says so before it looks for the parent, so this creates nothing. */
export async function checkEphemerals(session: Session, root: string): Promise<void> {
  const { code } = await session.persist(['create', `${root}/.probe/node`, '', NodeKind.Ephemeral]);
  if (code !== Code.EphemeralOnLocalSession) return;
  throw new Error(
    'the server cannot hold the ephemeral nodes that locks are made of. With "localSessionsEnabled", it also needs ' +
      '"localSessionsUpgradingEnabled"',
  );
}
