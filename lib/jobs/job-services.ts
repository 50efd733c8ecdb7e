import type { Locker } from '../lock/locker';
import type { Session } from '../zookeeper/session';
import type { JobEvent } from './events';
import { ServerClock } from './server-clock';
import { Slots } from './slots';
import { Pruner } from './pruner';

/** Thousands of jobs may be due in one second, and other calls must not queue behind all of their requests. */
const JOBS_ASKING_AT_ONCE = 100;

interface Runtime {
  readonly shutdownSignal: AbortSignal;
  readonly events: { emit(event: JobEvent): void };
  readonly locker?: Locker;
  start(): Promise<Locker>;
}

type Logger = Record<'debug' | 'log' | 'warn' | 'error', (message: string, ...more: unknown[]) => void>;

/** What the jobs of one application share. */
export class JobServices {
  readonly clock = new ServerClock((message) => this.logger.warn(message));
  readonly slots = new Slots(JOBS_ASKING_AT_ONCE);
  readonly pruner: Pruner = new Pruner(this);
  /** The jobs of decorated methods. Unlike those made at run time they are few, so each can have a metric. */
  readonly declared = new Set<{ readonly lastSuccess?: { job: string; name: string; endedAt: number } }>();
  hasRunTimeJobs = false;

  constructor(
    private readonly runtime: Runtime,
    readonly logger: Logger,
  ) {}

  get shutdownSignal(): AbortSignal {
    return this.runtime.shutdownSignal;
  }

  /** `undefined` until the application has connected. */
  get session(): Session | undefined {
    return this.runtime.locker?.connection.session;
  }

  locker(): Promise<Locker> {
    return this.runtime.start();
  }

  emit(event: JobEvent): void {
    this.runtime.events.emit(event);
  }
}
