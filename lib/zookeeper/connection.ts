import type { ClientFactory, ClientSettings } from './client';
import { Session } from './session';

const NEW_SESSION_DELAY = 100;

export type ConnectionState = 'connected' | 'disconnected' | 'expired' | 'closed';

/** Provides the current session, and a new one whenever it has ended. */
export class Connection {
  /** Called once each, at the next change of state. */
  readonly watchers = new Set<() => void>();
  state: ConnectionState = 'disconnected';
  session: Session;
  private renewTimer?: NodeJS.Timeout;
  private cleanUp: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly createClient: ClientFactory,
    private readonly settings: ClientSettings,
    private readonly onState: (state: ConnectionState, detail: string) => void,
    private readonly warn: (message: string) => void,
  ) {
    this.session = this.open();
  }

  async close(reason: string): Promise<void> {
    clearTimeout(this.renewTimer);
    this.enter('closed', reason);
    await Promise.all([this.session.close(reason), this.cleanUp]);
  }

  private open(): Session {
    const session: Session = new Session(this.createClient, this.settings, () => this.update(session), this.warn);
    return session;
  }

  private update(session: Session): void {
    if (session !== this.session || this.state === 'closed') return;
    if (session.ended && !this.renewTimer) {
      this.renewTimer = setTimeout(() => {
        this.renewTimer = undefined;
        this.session = this.open();
      }, NEW_SESSION_DELAY);
      this.cleanUp = session.close(session.detail);
      this.enter('expired', session.detail);
    } else if (session.isReachable) this.enter('connected', session.detail);
    else if (this.state === 'connected') this.enter('disconnected', session.detail);
  }

  private enter(state: ConnectionState, detail: string): void {
    if (state === this.state) return;
    this.state = state;
    this.onState(state, detail);
    const watchers = [...this.watchers];
    this.watchers.clear();
    for (const watcher of watchers) watcher();
  }
}
