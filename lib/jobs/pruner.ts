import { describeError } from '../errors';
import type { Call } from '../lock/call';
import { ticksPath } from '../lock/format/layout';
import type { Locker } from '../lock/locker';
import { Code, expectOk, type Reply } from '../zookeeper/client';
import { monotonicNow } from '../zookeeper/clock';
import { unlockedChannel } from './channel';
import type { ServerClock } from './server-clock';
import { parseJobRecord, parseSharedRecord, parseSharedRecordName } from './tick-record';

const DAY = 86_400_000;
/** The first release does not say when a job is due again, and it may be a yearly one. */
const UNKNOWN_RETENTION = 400 * DAY;

interface Services {
  readonly clock: ServerClock;
  readonly shutdownSignal: AbortSignal;
  readonly logger: { debug(message: string): void };
  locker(): Promise<Locker>;
}

/** Deletes the records of jobs that no longer exist. It sends one request at a time. */
export class Pruner {
  private readonly nextRoundByRoot = new Map<string, number>();

  constructor(private readonly services: Services) {}

  /** Prunes the root of a job that has just run, at most once a day. */
  pruneIfDue(call: Call): void {
    if (monotonicNow() < (this.nextRoundByRoot.get(call.root) ?? -Infinity)) return;
    this.nextRoundByRoot.set(call.root, monotonicNow() + DAY);
    this.prune(call).catch((error) => this.giveUp(error));
  }

  private async prune(call: Call): Promise<void> {
    const locker = await this.services.locker();
    const channel = unlockedChannel(locker.connection.session);
    const folder = ticksPath(call.root);
    const { children = [] } = expectOk(await channel.ask(['children', folder]), folder, Code.NoNode);
    for (const node of children) {
      if (this.services.shutdownSignal.aborted) return;
      const path = `${folder}/${node}`;
      const name = this.lockOfExpired(node, await channel.ask(['get', path, false]));
      if (name === undefined) continue;
      // Under the job's lock, or the record of a tick that is claimed just now could go, and that tick run again.
      await locker
        .run({ ...call, names: [name], waitTimeout: 0, signal: undefined, method: undefined }, async (lock) => {
          if (this.lockOfExpired(node, await lock.ask(['get', path, false]))) await lock.ask(['delete', path]);
        })
        .catch((error) => this.giveUp(error));
    }
  }

  private lockOfExpired(node: string, { data, stat }: Reply): string | undefined {
    if (!stat) return undefined;
    try {
      const shared = parseSharedRecordName(node);
      const { lock, keepUntil } = shared ? { ...parseSharedRecord(node, data), ...shared } : parseJobRecord(node, data);
      return this.services.clock.serverTime() > (keepUntil ?? stat.mtime + UNKNOWN_RETENTION) ? lock : undefined;
    } catch {
      // What we cannot read is not ours to delete.
      return undefined;
    }
  }

  private giveUp(error: unknown): void {
    this.services.logger.debug(`Old tick records are left for another day: ${describeError(error)}`);
  }
}
