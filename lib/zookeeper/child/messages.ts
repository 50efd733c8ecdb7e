import type { Change, ClientSettings, Reply, Request } from '../client';
import type { TlsSettings } from '../tls-settings';

/** What it takes to resume a session on a new connection, or in a new child process. */
export interface SessionKey {
  id: string;
  password: string;
  /** The shortest session timeout that a server has granted. */
  timeout: number;
}

/** The first message to the child. It goes over IPC so that no process listing shows a password or key. */
export interface StartMessage extends Omit<ClientSettings, 'credentials' | 'tls'> {
  credentials?: string;
  tls?: TlsSettings;
  resume?: SessionKey;
}

/** Every later message to the child. An empty one only says that the application is responsive. */
export type RequestBatch = [id: number, request: Request][];

export type ChildEvent =
  | [type: 'reply', id: number, reply: Reply]
  | [type: 'watch', path: string, change: Change]
  // Says nothing itself: every message carries the lease.
  | [type: 'lease']
  | [type: 'connected', key: SessionKey, detail: string]
  | [type: 'disconnected', reason: string]
  | [type: 'refused', reason: string]
  | [type: 'ended', reason: string];

export type ChildMessage = [leaseUntil: number, events: ChildEvent[]];
