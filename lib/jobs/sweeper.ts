import type { Call } from '../lock/call';
import { ticksPath } from '../lock/format/layout';
import type { Locker } from '../lock/locker';
import { Code, expectOk, type Reply } from '../zookeeper/client';
import { monotonicNow } from '../zookeeper/clock';
import { describeError } from './describe-error';
import { unlockedChannel } from './ledger';
import type { ServerClock } from './server-clock';
import { parseJobRecord, parseSharedRecord, parseSharedRecordName } from './tick-record';

const DAY = 86_400_000;
/** The first release does not say when a job is due again, and it may be a yearly one. */
const UNKNOWN_RETENTION = 400 * DAY;

interface Host {
  readonly clock: ServerClock;
  readonly shutdownSignal: AbortSignal;
  readonly logger: { debug(message: string): void };
  locker(): Promise<Locker>;
}

/** Deletes the records of jobs that no longer exist. It sends one request at a time. */
export class Sweeper {
  private readonly nextSweepByRoot = new Map<string, number>();

  constructor(private readonly host: Host) {}

  /** Sweeps the root of a job that has just run, at most once a day. */
  sweepIfDue(call: Call): void {
    if (monotonicNow() < (this.nextSweepByRoot.get(call.root) ?? -Infinity)) return;
    this.nextSweepByRoot.set(call.root, monotonicNow() + DAY);
    this.sweep(call).catch((error) => this.giveUp(error));
  }

  private async sweep(call: Call): Promise<void> {
    const locker = await this.host.locker();
    const channel = unlockedChannel(locker.connection.session);
    const folder = ticksPath(call.root);
    const { children = [] } = expectOk(await channel.ask(['children', folder]), folder, Code.NoNode);
    for (const node of children) {
      if (this.host.shutdownSignal.aborted) return;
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
      return this.host.clock.serverTime() > (keepUntil ?? stat.mtime + UNKNOWN_RETENTION) ? lock : undefined;
    } catch {
      // What we cannot read is not ours to delete.
      return undefined;
    }
  }

  private giveUp(error: unknown): void {
    this.host.logger.debug(`Old tick records are left for the next sweep: ${describeError(error)}`);
  }
}
