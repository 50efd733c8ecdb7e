import type { BeforeApplicationShutdown, OnApplicationShutdown, OnModuleDestroy, OnModuleInit } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { describeError, describeLock, LockTimeoutError } from './errors';
import { EventStream, type LockEvent, logger } from './runtime/event-stream';
import { type Call, nameOf } from './lock/call';
import type { HeldLock } from './lock/held-lock';
import { inspectLock, listLocks, type LockInfo, type Participant } from './lock/admin/inspection';
import { onAbort } from './lock/abort-listeners';
import type { Lock } from './lock/lock';
import { checkName, type LockName } from './lock/format/names';
import { revokeLock } from './lock/admin/revocation';
import { Runtime } from './runtime/runtime';
import { Leader, type Leadership } from './jobs/leader';
import { JobServices } from './jobs/job-services';
import { type JobInfo, listJobs } from './jobs/job-list';
import { RunTimeJob } from './jobs/run-time-job';
import { checkJobOptions, toCall, toSettings } from './runtime/settings';
import type { ClientFactory } from './zookeeper/client';
import type { JobOptions, LockOptions, SharedOptions, ZookeeperLockModuleOptions } from './zookeeper-lock.options';

type KindOf<T> = [T] extends [never] ? 'value' : T extends Generator | AsyncGenerator ? 'generator' : 'value';

/**
 * No function has the `name` that this demands of a generator function. It is a look-up with `any`, because a plain
 * conditional type would also refuse every caller whose own `T` is generic.
 */
interface NoGenerator<T> {
  // oxlint-disable-next-line typescript/no-explicit-any -- see above
  readonly name: { value: any; generator: 'a generator would run after the release: use acquire()' }[KindOf<T>];
}

/** Takes and inspects distributed locks. `ZookeeperLockModule` provides it to the whole application. */
export class ZookeeperLockService
  implements OnModuleInit, OnModuleDestroy, BeforeApplicationShutdown, OnApplicationShutdown
{
  /** What happens in this process. It emits synchronously, and a subscriber that throws is logged. */
  readonly events$: Observable<LockEvent>;
  /** @internal */
  declare readonly runtime: Runtime;
  /** @internal */
  declare readonly jobServices: JobServices;

  /** @internal */
  constructor(options: ZookeeperLockModuleOptions | undefined, createClient: ClientFactory) {
    const events = new EventStream();
    // Not enumerable, so that logging the service does not print the credentials.
    Object.defineProperty(this, 'runtime', { value: new Runtime(toSettings(options), createClient, events) });
    Object.defineProperty(this, 'jobServices', { value: new JobServices(this.runtime, logger) });
    this.events$ = events.events$;
  }

  /**
   * Runs `work` under the lock and releases it afterwards.
   *
   * @throws LockLostError if the lock was lost while `work` ran, unless `work` threw an error of its own.
   */
  withLock<T>(
    name: LockName,
    work: ((lock: Lock) => T | Promise<T>) & NoGenerator<T>,
    options?: LockOptions,
  ): Promise<T> {
    // Not async, which would add to each waiter's memory.
    try {
      const { runtime } = this;
      const call = toCall(runtime.settings, name, options);
      expectFunction('withLock', work);
      return runtime.locker?.run<T>(call, work) ?? runtime.start().then((locker) => locker.run<T>(call, work));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Waits for the lock. Release it with `await using`, or with `release()` in a `finally` block. */
  async acquire(name: LockName, options?: LockOptions): Promise<Lock> {
    return this.take(toCall(this.runtime.settings, name, options));
  }

  /** Tries once, and resolves with `null` if someone else has the lock. It rejects if that could not be found out. */
  async tryAcquire(name: LockName, options?: Omit<LockOptions, 'waitTimeout'>): Promise<Lock | null> {
    try {
      return await this.take({ ...toCall(this.runtime.settings, name, options, 'tryAcquire'), waitTimeout: 0 });
    } catch (error) {
      if (error instanceof LockTimeoutError) return null;
      throw error;
    }
  }

  /**
   * Runs long work on one replica at a time. The work must return when `lock.signal` aborts: on a loss, on `stop()`
   * and when shutdown begins. Whenever it has ended, this replica campaigns again.
   */
  lead(
    name: LockName,
    work: (lock: Lock) => unknown,
    options?: Pick<LockOptions, 'rootPath' | 'fair' | 'holdTimeout'>,
  ): Leadership {
    const { runtime } = this;
    const call = toCall(runtime.settings, name, options, 'lead');
    expectFunction('lead', work);
    const leader = new Leader({
      work,
      runTerm: async (signal, term) => (await runtime.start()).run({ ...call, waitTimeout: Infinity, signal }, term),
      onError(error, retryIn) {
        const when = retryIn === undefined ? ' as it ended' : `, next campaign in ${retryIn} ms`;
        const message = `${describeLock(nameOf(call))}: leading failed${when}`;
        logger.error(`${message}: ${describeError(error)}`, (error as Error | undefined)?.stack);
      },
    });
    if (runtime.shutdownSignal.aborted) void leader.stop();
    else void leader.finished.then(onAbort(runtime.shutdownSignal, () => void leader.stop()));
    return {
      get isLeader() {
        return leader.isLeader;
      },
      stop: () => leader.stop(),
    };
  }

  /**
   * Returns the `onTick` for a `CronJob` that is made at run time. Of all replicas that fire a tick, one runs `work`
   * under the lock. The name is that of both the job and its lock.
   */
  oncePerTick(name: LockName, work: (lock: Lock) => unknown, options?: JobOptions): () => Promise<void> {
    const checked = checkJobOptions(options);
    const { catchUp: _1, rerunIfInterrupted: _2, ...callOptions } = checked;
    const call = toCall(this.runtime.settings, name, callOptions);
    expectFunction('oncePerTick', work);
    return new RunTimeJob(this.jobServices, call, work, checked).onTick;
  }

  /** The last run and the last success of every scheduled job under the root path, on whichever replica. */
  async jobs(options?: Pick<SharedOptions, 'rootPath'>): Promise<JobInfo[]> {
    const { root } = toCall(this.runtime.settings, 'any', options, 'inspect');
    return this.runtime.ask(undefined, (session) => listJobs(session, root));
  }

  /** Who holds the lock and who is queued for it, in any process. */
  async inspect(name: string | number | bigint, options?: Pick<SharedOptions, 'rootPath'>): Promise<LockInfo> {
    const checked = checkName(name);
    const { root } = toCall(this.runtime.settings, checked, options, 'inspect');
    return this.runtime.ask(checked, (session) => inspectLock(session, root, checked));
  }

  /** Every lock under the root path that is held or queued for, sorted by its node's name. */
  async list(options?: Pick<SharedOptions, 'rootPath'>): Promise<LockInfo[]> {
    const { root } = toCall(this.runtime.settings, 'any', options, 'inspect');
    return this.runtime.ask(undefined, (session) => listLocks(session, root));
  }

  /**
   * Asks the present holders, in whichever process, to give the lock up: each one's signal aborts and it deletes its
   * own node. Resolves with those holders once they have gone.
   *
   * @throws LockTimeoutError if a holder does not respond within `waitTimeout`, or is another kind of client.
   */
  async revoke(
    name: string | number | bigint,
    options?: Pick<SharedOptions, 'rootPath' | 'waitTimeout'>,
  ): Promise<Participant[]> {
    const checked = checkName(name);
    const { root, waitTimeout } = toCall(this.runtime.settings, checked, options, 'revoke');
    return this.runtime.ask(checked, (session) => revokeLock(session, root, checked, waitTimeout));
  }

  /** Nest calls this. It connects, and fails the boot if it cannot. */
  async onModuleInit(): Promise<void> {
    await this.runtime.init();
  }

  /** Nest calls this. Leaders step down, and `shutdownTimeout` starts to run. */
  onModuleDestroy(): void {
    this.runtime.beginShutdown();
  }

  /** Nest calls this. It waits for running handlers, and still grants locks. */
  beforeApplicationShutdown(): Promise<void> {
    return this.runtime.awaitHolders();
  }

  /** Nest calls this. It rejects waiters, waits for the last holders and closes the session. */
  onApplicationShutdown(): Promise<void> {
    return this.runtime.finishShutdown();
  }

  private async take(call: Call): Promise<HeldLock> {
    return (this.runtime.locker ?? (await this.runtime.start())).acquire(call);
  }
}

function expectFunction(method: string, work: unknown): void {
  if (typeof work !== 'function') throw new TypeError(`${method}(name, work, options?) needs a function as its work`);
}
