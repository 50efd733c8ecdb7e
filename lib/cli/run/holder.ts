// The process that holds the lock for `run`, from before the command starts until all of it has gone.
import { describeLock, LockLostError } from '../../errors';
import type { Lock } from '../../lock/lock';
import { toCall } from '../../runtime/settings';
import { monotonicNow } from '../../zookeeper/clock';
import type { ZookeeperLockService } from '../../zookeeper-lock.service';
import type { Invocation } from '../arguments';
import { endAs, type Ending, STOP_SIGNALS } from '../exit';
import { tell } from '../output';
import { createService, reportFailure } from '../service';
import { Command } from './command';
import type { HolderMessage } from './front';

/** One Ctrl-C comes twice under npx, which passes on what the terminal has sent us already. */
const ECHO_TIME = 500;
const MAX_DEFAULT_KILL_AFTER = 1000;

class Holder {
  private readonly service: ZookeeperLockService;
  private readonly killAfter: number;
  private readonly holdTimeout: number;
  private readonly lastPassedAt = new Map<NodeJS.Signals, number>();
  private command?: Command;
  private cancelledBy?: NodeJS.Signals;
  private isSuspended = false;

  constructor(private readonly invocation: Invocation) {
    this.service = createService(invocation);
    // Well within the third of the session timeout that a holder who is cut off has before others get in.
    const { settings } = this.service.runtime;
    this.killAfter = invocation.killAfter ?? Math.min(settings.sessionTimeout / 10, MAX_DEFAULT_KILL_AFTER);
    this.holdTimeout = toCall(settings, invocation.name, invocation.lockOptions).holdTimeout;
  }

  async run(): Promise<Ending> {
    try {
      const { name, lockOptions } = this.invocation;
      // The service's own limit would free the lock while the command still ran.
      const lock = await this.service.acquire(name, { ...lockOptions, holdTimeout: undefined });
      const ending = await this.runCommand(lock).finally(() => lock.release());
      lock.signal.throwIfAborted();
      return ending;
    } catch (error) {
      return this.cancelledBy ?? reportFailure(error);
    } finally {
      await this.service.onApplicationShutdown();
    }
  }

  pass(signal: NodeJS.Signals): void {
    if (signal === 'SIGSTOP' || signal === 'SIGCONT') this.isSuspended = signal === 'SIGSTOP';
    if (STOP_SIGNALS.includes(signal) || signal === 'SIGQUIT') {
      if (!this.command) return this.cancel(signal);
      if (monotonicNow() - (this.lastPassedAt.get(signal) ?? -Infinity) < ECHO_TIME) return;
      this.lastPassedAt.set(signal, monotonicNow());
    }
    this.command?.signal(signal);
  }

  onFrontGone(): void {
    if (this.command) this.command.end(this.killAfter);
    else this.cancel('SIGHUP');
  }

  private cancel(signal: NodeJS.Signals): void {
    this.cancelledBy ??= signal;
    void this.service.runtime.close();
  }

  private async runCommand(lock: Lock): Promise<Ending> {
    const token = await lock.fencingToken();
    if (this.cancelledBy) return this.cancelledBy;
    lock.signal.throwIfAborted();
    const command = new Command(this.invocation.command, { ...process.env, ZOOKEEPER_FENCING_TOKEN: String(token) });
    this.command = command;
    if (this.isSuspended) command.signal('SIGSTOP');
    const timeUp = new AbortController();
    if (this.holdTimeout < Infinity) setTimeout(() => timeUp.abort(), this.holdTimeout).unref();
    for (const { signal } of [lock, timeUp]) signal.addEventListener('abort', () => command.end(this.killAfter));
    const ending = await command.untilGone(() =>
      tell(`${describeLock(lock.name)} stays held for what the command has left running`),
    );
    if (!timeUp.signal.aborted) return ending;
    throw new LockLostError(lock.name, `the command ran past its --hold-timeout of ${this.holdTimeout} ms`);
  }
}

let holder: Holder | undefined;

async function hold(invocation: Invocation): Promise<Ending> {
  holder = new Holder(invocation);
  return holder.run();
}

function finish(ending: Ending): void {
  process.channel?.unref();
  endAs(ending);
}

process.on('message', (message: HolderMessage) => {
  if (typeof message === 'string') holder?.pass(message);
  else void hold(message).catch(reportFailure).then(finish);
});
process.on('disconnect', () => holder?.onFrontGone());
// A supervisor may signal every process. The lock must still outlast the command.
for (const signal of STOP_SIGNALS) process.on(signal, () => holder?.pass(signal));
