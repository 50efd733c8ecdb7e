import { type ChildProcess, fork } from 'node:child_process';
import { join } from 'node:path';
import type { ChildMessage, RequestBatch, SessionKey, StartMessage } from './child/messages';
import { type Client, type ClientListener, type ClientSettings, Code, type Reply, type Request } from './client';

const MIN_HANG_TIME = 3000;
/** How long the child may take to find a server that ends the session. After that, the session is left to expire. */
const EXIT_PATIENCE = 3000;
const RESPAWN_DELAY = 100;
/** Keeps ids within V8's small integers, which need no allocation. */
const MAX_ID = 2 ** 30;

/** Reaches ZooKeeper through a child process. If the child dies or hangs, a new one resumes the session. */
export class ChildClient implements Client {
  private child?: ChildProcess;
  /** Truly private, so that no logged object shows the session's password. */
  #key?: SessionKey;
  private closing?: Promise<void>;
  private outbox: RequestBatch = [];
  private readonly pending = new Map<number, (reply: Reply) => void>();
  private nextId = 0;
  private unansweredPings = 0;
  private readonly pingInterval: number;
  private readonly pingTimer: NodeJS.Timeout;
  private respawnTimer?: NodeJS.Timeout;

  constructor(
    private readonly settings: ClientSettings,
    private readonly listener: ClientListener,
  ) {
    this.pingInterval = Math.min(settings.stallTimeout / 4, 500);
    this.pingTimer = setInterval(() => this.ping(), this.pingInterval);
    this.respawnTimer = setTimeout(() => this.spawn());
  }

  send(request: Request): Promise<Reply> {
    if (!this.child || this.closing) return Promise.resolve({ code: Code.ConnectionLoss });
    return new Promise((resolve) => {
      const id = this.nextId;
      this.nextId = (id + 1) % MAX_ID;
      this.pending.set(id, resolve);
      // After the promise jobs, so that all callers whom one batch of replies woke share one message.
      if (this.outbox.push([id, request]) === 1) process.nextTick(() => this.flush());
    });
  }

  close(): Promise<void> {
    return (this.closing ??= new Promise((resolve) => {
      // Between a child's death and the next one's start, nobody would end the session.
      if (!this.child && this.#key) this.spawn();
      const { child } = this;
      clearInterval(this.pingTimer);
      clearTimeout(this.respawnTimer);
      this.failPending();
      if (!child) return resolve();
      const killTimer = setTimeout(() => child.kill('SIGKILL'), EXIT_PATIENCE);
      const done = (): void => {
        clearTimeout(killTimer);
        resolve();
      };
      child.once('exit', done).once('error', done);
      if (child.connected) child.disconnect();
    }));
  }

  private spawn(): void {
    let child: ChildProcess;
    try {
      child = fork(join(__dirname, 'child', 'main.js'), this.settings.isSideSession ? ['side-session'] : [], {
        // The application's debugger port and preloaded agents are not for the child.
        // A small young generation keeps its memory down under load.
        execArgv: ['--max-semi-space-size=4', ...trustFlags()],
        env: { ...process.env, NODE_OPTIONS: undefined },
        // A process group of its own keeps it out of reach of Ctrl-C. It exits when the IPC channel closes.
        detached: true,
        stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      });
    } catch (error) {
      return this.onGone(`could not be started (${String(error)})`);
    }
    const onGone = (what: string): void => {
      if (this.child === child) this.onGone(what);
    };
    child.on('error', (error) => onGone(`could not be started (${error.message})`));
    child.on('exit', (code, signal) => onGone(`exited with ${signal ?? `code ${code}`}`));
    // Under "node --watch", Node sends messages of its own, which are not arrays.
    child.on('message', (message) => this.child === child && Array.isArray(message) && this.receive(message as never));
    this.child = child;
    this.unansweredPings = 0;
    // The child counts from our last ping, which can be one interval before a stall begins. JSON has no Infinity.
    const stallTimeout = Math.min(this.settings.stallTimeout + this.pingInterval, Number.MAX_SAFE_INTEGER);
    const { credentials, tls } = this.settings;
    this.post({ ...this.settings, stallTimeout, credentials: credentials?.(), tls: tls?.(), resume: this.#key });
  }

  private onGone(what: string): void {
    this.child = undefined;
    if (this.closing) return;
    const reason = `the ZooKeeper client process ${what}`;
    if (this.#key) {
      this.respawnTimer = setTimeout(() => this.spawn(), RESPAWN_DELAY);
      this.listener.onDisconnected(reason);
      this.listener.onLapse(reason);
    } else this.listener.onEnded(reason);
    this.failPending();
  }

  private receive([leaseUntil, events]: ChildMessage): void {
    if (this.closing) return;
    this.unansweredPings = 0;
    this.listener.onLease(leaseUntil);
    for (const event of events) {
      if (event[0] === 'reply') {
        this.listener.onReply();
        this.pending.get(event[1])?.(event[2]);
        this.pending.delete(event[1]);
      } else if (event[0] === 'watch') this.listener.onWatch(event[1], event[2]);
      else if (event[0] === 'disconnected') this.listener.onDisconnected(event[1]);
      else if (event[0] === 'refused') this.listener.onRefused(event[1]);
      else if (event[0] === 'ended') this.listener.onEnded(event[1]);
      else if (event[0] === 'connected') {
        this.#key = event[1];
        this.listener.onConnected(event[2]);
      }
    }
  }

  private ping(): void {
    // Counting pings, not time, keeps a stall of our own from looking like one of the child.
    const silence = this.unansweredPings++ * this.pingInterval;
    if (silence > Math.max(this.#key?.timeout ?? this.settings.sessionTimeout, MIN_HANG_TIME))
      this.child?.kill('SIGKILL');
    else this.post([]);
  }

  private flush(): void {
    if (this.outbox.length > 0) this.post(this.outbox);
    this.outbox = [];
  }

  private post(message: StartMessage | RequestBatch): void {
    // A write can fail only when the child is going, which its exit event reports.
    if (this.child?.connected) this.child.send(message, () => {});
  }

  private failPending(): void {
    this.outbox = [];
    for (const resolve of this.pending.values()) resolve({ code: Code.ConnectionLoss });
    this.pending.clear();
  }
}

/** Without these, the child would not trust the certificates that the application trusts. */
function trustFlags(): string[] {
  const flags = [...process.execArgv, ...(process.env.NODE_OPTIONS ?? '').split(/\s+/)];
  return flags.filter((flag) => /^--(use-(openssl|system)-ca|openssl-legacy-provider)$/.test(flag));
}
