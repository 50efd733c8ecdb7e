import { ANY_VERSION, type Change, Code, NodeKind, type Reply, type Request, type Stat } from '../client';
import type { SessionKey, StartMessage } from './messages';

interface NativeStat extends Omit<Stat, 'ctime' | 'mtime' | 'owner' | 'ownerId' | 'aclVersion'> {
  aversion: number;
  ctime: Date;
  mtime: Date;
  ephemeralOwner: string;
  createdInThisSession: boolean;
}

interface NativeAclEntry {
  perms: number;
  scheme: string;
  auth: string;
}

type Callback<Results extends unknown[] = []> = (code: number, text: string, ...results: Results) => void;

/** The part of the addon that we use. Its own typings are incomplete, and its wrapper inspects every argument. */
interface Native {
  readonly state: number;
  readonly timeout: number;
  readonly client_id: string;
  readonly client_password: string;
  emit(event: string, native: Native, detail: string | number): void;
  init(options: object): unknown;
  close(): void;
  set_servers(servers: string): number;
  add_auth(scheme: string, credentials: string, done: Callback): number;
  a_create(path: string, data: string, flags: number, done: Callback<[string]>): number;
  a_delete_(path: string, version: number, done: Callback): number;
  a_get(path: string, watch: boolean, done: Callback<[NativeStat | null, Buffer | null]>): number;
  a_set(path: string, data: string, version: number, done: Callback<[NativeStat | null]>): number;
  a_get_children2(path: string, watch: boolean, done: Callback<[string[] | null, NativeStat | null]>): number;
  a_get_acl(path: string, done: Callback<[NativeAclEntry[], NativeStat]>): number;
  a_set_acl(path: string, version: number, acl: object[], done: Callback): number;
}

export type Addon = new () => { native: Native };

export interface HandleListener {
  onHandshake(key: SessionKey): void;
  onWatch(path: string, change: Change): void;
  onBroken(reason: string): void;
  onExpired(): void;
}

const CLOSED = 0;
const CONNECTED = 3;
const CONNECTION_CODES = new Set([
  Code.RuntimeInconsistency,
  Code.OperationTimeout,
  Code.InvalidState,
  Code.UnknownSession,
  Code.Closing,
  Code.SessionMoved,
]);

/** The addon's client, used for one connection only: its own reconnection is too slow. */
export class Handle {
  private readonly native: Native;
  private isInCallback = false;

  constructor(
    addon: Addon,
    private readonly settings: StartMessage,
    private readonly listener: HandleListener,
  ) {
    this.native = new addon().native;
    this.native.emit = (event, _native, detail) => this.inCallback(() => this.onEvent(event, detail));
  }

  /** The endpoint must be numeric: with a host name, the addon makes a blocking lookup for every request. */
  open(endpoint: string, { id, password, timeout }: Partial<SessionKey> = {}): void {
    const result = this.native.init({
      connect: endpoint,
      timeout: timeout ?? this.settings.sessionTimeout,
      debug_level: 0,
      host_order_deterministic: true,
      // At its default, a large reply that arrives in pieces closes the session.
      response_counter_limit: 2 ** 31 - 1,
      client_id: id,
      client_password: password,
    });
    // A connect() that fails at once raises no event.
    if (result instanceof Error || this.native.state === CLOSED) this.listener.onBroken('could not connect');
  }

  send(request: Request, done: (reply: Reply) => void): void {
    const wasConnected = this.native.state === CONNECTED;
    const code = this.dispatch(request, (reply) => this.inCallback(() => done(reply)));
    if (wasConnected && this.native.state !== CONNECTED) {
      this.listener.onBroken('the connection was closed');
      // A failed write closes the socket behind the addon's back, and libuv would abort at its next poll. After a
      // callback the addon notices by itself, and it must not be closed from inside one.
      if (!this.isInCallback) process.nextTick(() => this.native.close());
    }
    // A request that the addon rejects never calls back.
    if (code !== 0) queueMicrotask(() => done({ code: toCode(code) }));
  }

  /**
   * Asks the server to end the session, and blocks until anything arrives, for 1.5 s at most. If that was not the
   * answer, the server may drop the request together with the connection.
   */
  close(): void {
    this.native.close();
  }

  /** Drops the connection and keeps the session. */
  abandon(): void {
    // close() ends the session whenever it is connected. Changing the server list takes the socket away first. The
    // addon compares addresses without their ports, so this is one that no server can have; it is never dialled.
    if (this.native.state !== CLOSED) this.native.set_servers('255.255.255.255:1');
    // Should that ever fail, exiting also keeps the session, for the next child to resume.
    if (this.native.state === CONNECTED) process.exit(1);
    this.native.close();
  }

  private inCallback(work: () => void): void {
    this.isInCallback = true;
    work();
    this.isInCallback = false;
  }

  private dispatch(request: Request, done: (reply: Reply) => void): number {
    const { native } = this;
    const onCode = (code: number): void => done({ code: toCode(code) });
    switch (request[0]) {
      case 'create':
        return native.a_create(request[1], request[2], request[3], (code, _text, path) =>
          code === 0 && request[3] === NodeKind.EphemeralSequential ? done({ code, path }) : onCode(code),
        );
      case 'delete':
        return native.a_delete_(request[1], ANY_VERSION, onCode);
      case 'get':
        // The variants with a watch callback of their own leak it.
        return native.a_get(request[1], request[2], (code, _text, stat, data) =>
          code === 0 && stat ? done({ code, stat: toStat(stat), data: data?.toString() ?? '' }) : onCode(code),
        );
      case 'set':
        return native.a_set(request[1], request[2], request[3], (code, _text, stat) =>
          code === 0 && stat ? done({ code, stat: toStat(stat) }) : onCode(code),
        );
      case 'children':
        return native.a_get_children2(request[1], false, (code, _text, children, stat) =>
          code === 0 && stat ? done({ code, stat: toStat(stat), children: children ?? [] }) : onCode(code),
        );
      case 'getAcl':
        return native.a_get_acl(request[1], (code, _text, entries, stat) =>
          done({
            code,
            stat: toStat(stat),
            acl: entries.map(({ perms, scheme, auth }) => ({ perms, scheme, id: auth })),
          }),
        );
      case 'setAcl': {
        const entries = request[2].map(({ perms, scheme, id }) => ({ perm: perms, scheme, auth: id }));
        return native.a_set_acl(request[1], request[3], entries, onCode);
      }
    }
  }

  private onEvent(event: string, detail: string | number): void {
    const { native, listener } = this;
    const { credentials } = this.settings;
    if (event === 'connect') {
      // It still goes out ahead of unsent requests. Before the handshake, each failed attempt would leak its callback.
      if (credentials) native.add_auth('digest', credentials, () => {});
      listener.onHandshake({ id: native.client_id, password: native.client_password, timeout: native.timeout });
    } else if (event === 'close' && detail === Code.SessionEnded) listener.onExpired();
    else if (event === 'close' || event === 'connecting') listener.onBroken('the connection was closed');
    else listener.onWatch(String(detail), event === 'deleted' ? 'deleted' : 'changed');
  }
}

function toCode(code: number): Code {
  return CONNECTION_CODES.has(code) ? Code.ConnectionLoss : code;
}

function toStat(stat: NativeStat): Stat {
  const {
    czxid,
    mzxid,
    pzxid,
    ctime,
    mtime,
    version,
    aversion: aclVersion,
    numChildren,
    ephemeralOwner: ownerId,
  } = stat;
  const owner = ownerId === '0' ? 'none' : stat.createdInThisSession ? 'us' : 'other';
  const times = { ctime: ctime.getTime(), mtime: mtime.getTime() };
  return { czxid, mzxid, pzxid, ...times, version, aclVersion, numChildren, owner, ownerId };
}
