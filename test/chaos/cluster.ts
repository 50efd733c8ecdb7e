import { join } from 'node:path';
import type { ZookeeperLockModuleOptions } from 'nestjs-zookeeper-lock';
import { Authority } from '../../scripts/zookeeper/certificates';
import { type Ensemble, startZookeeper } from '../../scripts/zookeeper/launcher';
import { startProxy } from '../../scripts/zookeeper/proxy';
import { CounterStore } from './counter-store';
import { Recorder } from './history';
import { frequentJobs, insistentJobs, type Job } from './jobs';
import { Replica } from './replica';

export interface ClusterPlan {
  /** Leaves the timings of servers and replicas at their defaults, whatever `sessionTimeout` says. */
  isStock: boolean;
  sessionTimeout: number;
  hasAuth: boolean;
  /** Replicas reach their proxies over TLS, but for those of the released build, which has none. */
  hasTls: boolean;
  /** Has the servers themselves throttle, all the time. */
  isThrottling: boolean;
  /** How many replicas run the released build. */
  released: number;
  /** How many scheduled jobs are due each second. */
  jobs: number;
  /** Where the history goes. */
  folder: string;
}

/** Each replica's letter, and the milliseconds of a round trip on its link. */
export const LATENCIES = { A: 0, B: 10, C: 0, D: 2, E: 20 };
const DEFAULT_SESSION_TIMEOUT = 10_000;
/** As with default settings, so that a run with a short session timeout is a scale model of one with those. */
const TICKS_PER_SESSION_TIMEOUT = 5;
/** In session timeouts: short, so that some freezes outlast it. */
const STALL_TIMEOUT = 1.5;
const AUTH = { username: 'chaos', password: 'not a secret' };
/** ZooKeeper 3.8.0 can log the differences twice when a server rejoins, and restart with a wrong tree. */
const REJOIN_BY_SNAPSHOT = '-Dzookeeper.forceSnapshotSync=true';
const THROTTLING = ['-Dzookeeper.throttled_op_wait_time=20', '-Dzookeeper.request_throttle_max_requests=2'];

/** Three servers, and replicas that reach each server through a proxy of their own. */
export class Cluster {
  readonly replicas: Replica[] = [];
  private readonly folder: string;
  readonly jobs: Job[];
  readonly recorder: Recorder;
  readonly store = new CounterStore((fact) => this.recorder.record(fact));
  /** Of every replica, but for `connect` and `tls`. */
  readonly options: ZookeeperLockModuleOptions;

  private constructor(
    readonly ensemble: Ensemble,
    readonly sessionTimeout: number,
    readonly tickTime: number,
    { isStock, hasAuth, folder, jobs, released }: ClusterPlan,
  ) {
    this.folder = folder;
    this.recorder = new Recorder(folder, 'suite');
    this.jobs = [...frequentJobs(jobs), ...(released > 0 ? [] : insistentJobs(jobs, sessionTimeout))];
    this.recorder.record({ type: 'jobs', jobs: this.jobs, wallClock: Date.now() });
    const timings = isStock ? {} : { sessionTimeout, stallTimeout: STALL_TIMEOUT * sessionTimeout };
    // A replica may have to boot in the middle of an outage.
    this.options = { ...timings, connectTimeout: 90_000, auth: hasAuth ? AUTH : undefined };
    // A paused process would not notice that this one has gone.
    process.once('exit', () => void this.killReplicas());
  }

  /** The replicas are yet to be booted. */
  static async start(plan: ClusterPlan): Promise<Cluster> {
    const sessionTimeout = plan.isStock ? DEFAULT_SESSION_TIMEOUT : plan.sessionTimeout;
    const tickTime = Math.round(sessionTimeout / TICKS_PER_SESSION_TIMEOUT);
    const ensemble = await startZookeeper({
      servers: 3,
      stock: plan.isStock,
      tickTime,
      // A killed server loses nothing that the kernel has, so waiting for the disk would only cost grants.
      config: { forceSync: 'no' },
      // Without the optimising compiler, a restarted server takes much less CPU from the replicas.
      jvmArgs: ['-XX:TieredStopAtLevel=1', REJOIN_BY_SNAPSHOT, ...(plan.isThrottling ? THROTTLING : [])],
    });
    const cluster = new Cluster(ensemble, sessionTimeout, tickTime, plan);
    const { replicas, recorder, store, jobs } = cluster;
    const authority = plan.hasTls ? new Authority() : undefined;
    for (const [letter, latency] of Object.entries(LATENCIES)) {
      const isReleased = replicas.length < plan.released;
      const identity = isReleased ? undefined : authority?.issueForLoopback();
      const proxies = await Promise.all(ensemble.servers.map(({ port }) => startProxy(port, identity)));
      const options = { ...cluster.options, tls: identity && { ca: authority!.ca } };
      const { folder } = plan;
      replicas.push(new Replica(letter, proxies, { folder, recorder, store, options, jobs, latency, isReleased }));
    }
    return cluster;
  }

  async stop(): Promise<void> {
    await this.killReplicas();
    await Promise.all(this.replicas.flatMap(({ proxies }) => proxies.map((proxy) => proxy.close())));
    await this.ensemble.stop(join(this.folder, 'servers'));
  }

  private async killReplicas(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.kill(['application', 'child'])));
  }
}
