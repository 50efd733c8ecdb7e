import { setTimeout as delay } from 'node:timers/promises';
import { type AclEntry, ALL_RIGHTS, Code, HEARTBEAT, isInconclusive, NodeKind, type Reply } from '../client';
import type { Session } from '../session';

const LINGER = 1000;
const RETRY_PAUSE = 100;
const CONNECT_PATIENCE = 8000;

/**
 * The addon crashes when a read of an ACL fails in any way, even by a lost connection. So ACLs are read by a
 * short-lived side session, in a process of its own, whose crash costs no lock.
 */
export class AclReader {
  private side?: Session;
  private users = 0;
  private lingerTimer?: NodeJS.Timeout;

  constructor(private readonly session: Session) {}

  read(path: string): Promise<Reply> {
    return this.ask((side) => readAcl(side, path));
  }

  /**
   * Our digest entry, as the server writes it for a scratch node in this folder. Hashing the password ourselves would
   * lock us out of the root for good on a server with another `digestAlg`.
   */
  async findOwnEntry(folder: string): Promise<AclEntry | undefined> {
    const { acl } = await this.ask(async (side) => {
      const created = await side.persist(['create', `${folder}/.acl-`, '', NodeKind.EphemeralSequential]);
      if (!created.path) return created;
      await side.persist(['setAcl', created.path, [{ perms: ALL_RIGHTS, scheme: 'auth', id: '' }], 0]);
      const reply = await readAcl(side, created.path);
      await side.persist(['delete', created.path]);
      return reply;
    });
    // "auth" also stands for our client certificate, which would let a wrong password in.
    return acl?.find(({ scheme }) => scheme === 'digest');
  }

  private async ask(question: (side: Session) => Promise<Reply>): Promise<Reply> {
    clearTimeout(this.lingerTimer);
    this.users++;
    try {
      while (!this.session.ended) {
        if (!this.side || this.side.ended) this.side = this.session.openSideSession();
        const reply = await this.askUnlessShutOut(this.side, question);
        if (!isInconclusive(reply.code) && reply.code !== Code.SessionEnded) return reply;
        if (!this.session.ended) await delay(RETRY_PAUSE);
      }
      return { code: Code.SessionEnded };
    } finally {
      if (--this.users === 0) this.lingerTimer = setTimeout(() => void this.side?.close('done'), LINGER).unref();
    }
  }

  /** A limit on connections can admit the main session and not this one. Waiting would then never end. */
  private async askUnlessShutOut(side: Session, question: (side: Session) => Promise<Reply>): Promise<Reply> {
    let failure: string | undefined;
    const timer = setInterval(() => {
      if (side.isReachable || !this.session.isReachable) return;
      failure = `ACLs are read over a second connection, which failed: ${side.detail}`;
      void side.close(failure);
    }, CONNECT_PATIENCE);
    const reply = await question(side).finally(() => clearInterval(timer));
    if (failure) throw new Error(failure);
    return reply;
  }
}

async function readAcl(side: Session, path: string): Promise<Reply> {
  // The heartbeat makes its server catch up with that of the main session. The read spares us most crashes.
  const [, found] = await Promise.all([side.persist(HEARTBEAT), side.persist(['get', path, false])]);
  return found.code === Code.Ok ? side.send(['getAcl', path]) : found;
}
