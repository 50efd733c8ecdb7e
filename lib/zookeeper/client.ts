import type { TlsSettings } from './tls-settings';

/** The result codes of ZooKeeper's server and of its C client. */
export enum Code {
  Ok = 0,
  SystemError = -1,
  RuntimeInconsistency = -2,
  DataInconsistency = -3,
  ConnectionLoss = -4,
  MarshallingError = -5,
  Unimplemented = -6,
  OperationTimeout = -7,
  BadArguments = -8,
  InvalidState = -9,
  UnknownSession = -12,
  NewConfigNoQuorum = -13,
  ReconfigInProgress = -14,
  TlsConnectionError = -15,
  ApiError = -100,
  NoNode = -101,
  NoAuth = -102,
  BadVersion = -103,
  NoChildrenForEphemerals = -108,
  NodeExists = -110,
  NotEmpty = -111,
  SessionEnded = -112,
  InvalidCallback = -113,
  InvalidAcl = -114,
  AuthenticationFailed = -115,
  Closing = -116,
  Nothing = -117,
  SessionMoved = -118,
  NotReadOnly = -119,
  EphemeralOnLocalSession = -120,
  NoWatcher = -121,
  RequestTimeout = -122,
  ReconfigDisabled = -123,
  AuthenticationRequired = -124,
  QuotaExceeded = -125,
  /** The server is overloaded, and did not carry the request out. It may well carry out the next. */
  Throttled = -127,
}

/** Success, and the refusals. Listing these makes a code from a later ZooKeeper count as inconclusive. */
const CONCLUSIVE = new Set([
  Code.Ok,
  Code.Unimplemented,
  Code.BadArguments,
  Code.NewConfigNoQuorum,
  Code.ReconfigInProgress,
  Code.NoNode,
  Code.NoAuth,
  Code.BadVersion,
  Code.NoChildrenForEphemerals,
  Code.NodeExists,
  Code.NotEmpty,
  Code.SessionEnded,
  Code.InvalidCallback,
  Code.InvalidAcl,
  Code.AuthenticationFailed,
  Code.NotReadOnly,
  Code.EphemeralOnLocalSession,
  Code.NoWatcher,
  Code.ReconfigDisabled,
  Code.AuthenticationRequired,
  Code.QuotaExceeded,
]);

/** The reply settles nothing: the request may or may not have been carried out, and is worth sending again. */
export function isInconclusive(code: Code): boolean {
  return !CONCLUSIVE.has(code);
}

export function describeCode(code: Code): string {
  return Code[code] ?? `error ${code}`;
}

export enum NodeKind {
  Persistent = 0,
  Ephemeral = 1,
  EphemeralSequential = 3,
}

export const ANY_VERSION = -1;

export interface AclEntry {
  perms: number;
  scheme: string;
  id: string;
}

export type Acl = AclEntry[];

export const ALL_RIGHTS = 31;

export type Request =
  | [op: 'create', path: string, data: string, kind: NodeKind]
  | [op: 'delete', path: string]
  | [op: 'get', path: string, watch: boolean]
  | [op: 'set', path: string, data: string, version: number]
  | [op: 'children', path: string]
  | [op: 'setAcl', path: string, acl: Acl, aclVersion: number]
  // Only through `AclReader`: any failure crashes the addon.
  | [op: 'getAcl', path: string];

/**
 * A write that always fails with `NoNode`, as nobody can create its node. A server that is cut off from its ensemble
 * still answers pings and reads. This reply proves that a quorum knows the session, and that our server has seen all
 * earlier writes.
 */
export const HEARTBEAT: Request = ['set', '/zookeeper/config/nestjs-zookeeper-lock-heartbeat', '', 2 ** 31 - 1];

/** It changes nothing, so it does not matter how often it is carried out. */
export function isHarmless(request: Request): boolean {
  return request[0] === 'get' || request[0] === 'children' || request === HEARTBEAT;
}

export interface Stat {
  czxid: number;
  mzxid: number;
  /** Of the last time that a child was created or deleted. */
  pzxid: number;
  numChildren: number;
  ctime: number;
  mtime: number;
  version: number;
  aclVersion: number;
  /** Which session an ephemeral node belongs to; `none` for a node of any other kind. */
  owner: 'us' | 'other' | 'none';
  /** Tells one owner from another. */
  ownerId: string;
}

/** Why a watch fired. After a reconnect or the session's end, anything may have happened. */
export type Change = 'deleted' | 'changed' | 'unknown';

export interface Reply {
  code: Code;
  /** Of a sequential node that was created. */
  path?: string;
  data?: string;
  /** For a listing, that of the folder at the same moment. */
  stat?: Stat;
  children?: string[];
  acl?: Acl;
}

/** One ZooKeeper session. Requests are carried out in the order in which they were sent. */
export interface Client {
  /** Never rejects: failures come back as codes. */
  send(request: Request): Promise<Reply>;
  close(): Promise<void>;
}

export interface ClientListener {
  /** ZooKeeper answered a request. */
  onReply(): void;
  /** Watches do not survive from one connection to the next. */
  onConnected(detail: string): void;
  onDisconnected(reason: string): void;
  /** The session is sure to live until this time on the `leaseNow` clock. */
  onLease(until: number): void;
  /** The lease is withdrawn, though the session may yet be resumed. */
  onLapse(reason: string): void;
  /** No server will give us a session until someone changes a setting. The client keeps trying. */
  onRefused(reason: string): void;
  onWatch(path: string, change: Change): void;
  onEnded(reason: string): void;
}

/** A server as the `connect` option names it. One name can stand for several addresses. */
export interface Host {
  name: string;
  port: number;
}

export interface ClientSettings {
  hosts: Host[];
  sessionTimeout: number;
  stallTimeout: number;
  /** Returns `username:password`. A function, so that no logged object shows it. */
  credentials?: () => string;
  /** A function for the same reason. */
  tls?: () => TlsSettings;
  /** Holds no locks. Its process says so in its arguments. */
  isSideSession?: boolean;
}

export type ClientFactory = (settings: ClientSettings, listener: ClientListener) => Client;

export class ZnodeError extends Error {
  constructor(code: Code, path: string) {
    const hint =
      code === Code.NoAuth
        ? ': the credentials in the "auth" option are wrong or missing, or its ACL leaves us out'
        : '';
    super(`ZooKeeper answered ${describeCode(code)} for ${path}${hint}`);
  }
}

/** Throws unless the reply is `Ok` or has one of the other codes that the caller can deal with. */
export function expectOk(reply: Reply, path: string, ...accepted: Code[]): Reply {
  if (reply.code !== Code.Ok && !accepted.includes(reply.code)) throw new ZnodeError(reply.code, path);
  return reply;
}
