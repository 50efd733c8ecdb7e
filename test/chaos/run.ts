import { waitFor } from '../../scripts/wait-for';
import { type Ensemble, startZookeeper } from '../../scripts/zookeeper/launcher';
import { startProxy } from '../../scripts/zookeeper/proxy';
import type { Violation } from './checker';
import { CounterStore } from './counter-store';
import { STALL_TIMEOUT } from './faults';
import { now, Recorder } from './history';
import { awaitCleanEnsemble, survivingClients } from './leftovers';
import { Nemesis } from './nemesis';
import { awaitProgress } from './progress';
import { Random } from './random';
import { Replica } from './replica';

const REPLICAS = ['A', 'B', 'C', 'D'];
const ROUNDS_PER_THOROUGH_CHECK = 6;
const AUTH = { username: 'chaos', password: 'not a secret' };

export interface Plan {
  seed: number;
  /** In milliseconds. The run goes on beyond it until every kind of fault has come once. */
  duration: number;
  sessionTimeout: number;
  hasAuth: boolean;
  /** Where the history goes. */
  folder: string;
}

/** Plays one run and records its history. Resolves with what failed among the checks that need the live system. */
export async function run(plan: Plan, onRound: (faults: string[]) => void): Promise<Violation[]> {
  const { seed, sessionTimeout, folder } = plan;
  const random = new Random(String(seed));
  const recorder = new Recorder(folder, 'suite');
  const store = new CounterStore((fact) => recorder.record(fact));
  const auth = plan.hasAuth ? AUTH : undefined;
  const options = { sessionTimeout, stallTimeout: STALL_TIMEOUT * sessionTimeout, connectTimeout: 60_000, auth };
  const replicas: Replica[] = [];
  // A paused process would not notice that this one has gone.
  const killReplicas = () => Promise.all(replicas.map((replica) => replica.kill(['application', 'child'])));
  process.once('exit', () => void killReplicas());

  const ensemble = await startZookeeper({
    servers: 3,
    // A killed server loses nothing that the kernel has, so waiting for the disk would only cost grants.
    config: { forceSync: 'no' },
    // Without the optimising compiler, a restarted server takes much less CPU from the replicas.
    jvmArgs: ['-XX:TieredStopAtLevel=1'],
  });
  let stage: { check: Violation['check']; from: number } = { check: 'error', from: now() };
  try {
    for (const letter of REPLICAS) {
      const proxies = await Promise.all(ensemble.servers.map(({ port }) => startProxy(port)));
      replicas.push(new Replica(letter, proxies, { folder, recorder, store, options }));
    }
    await Promise.all(replicas.map((replica) => replica.boot()));
    const { nodes } = await ensemble.stats();
    await Promise.all(replicas.map(({ controls, name }) => controls.call('work', `${seed} ${name}`)));
    await awaitProgress(replicas, false);

    const nemesis = new Nemesis({ ensemble, store, sessionTimeout, random }, replicas, recorder);
    const endsAt = now() + plan.duration;
    for (let round = 1, isLast = false; !isLast; round++) {
      stage = { check: 'progress', from: now() };
      const faults = await nemesis.playRound();
      isLast = now() >= endsAt && nemesis.hasDealtEveryKind;
      await awaitProgress(replicas, isLast || round % ROUNDS_PER_THOROUGH_CHECK === 0);
      onRound(faults);
    }
    stage = { check: 'leftover', from: now() };
    await windDown(ensemble, replicas, nodes);
    return [];
  } catch (error) {
    return [{ ...stage, message: (error as Error).message, until: now() }];
  } finally {
    await killReplicas();
    await Promise.all(replicas.flatMap(({ proxies }) => proxies.map((proxy) => proxy.close())));
    await ensemble.stop();
  }
}

async function windDown(ensemble: Ensemble, replicas: Replica[], nodesAtRest: number): Promise<void> {
  await finish('the callers to return', Promise.all(replicas.map(({ controls }) => controls.call('rest'))));
  await awaitCleanEnsemble(ensemble, nodesAtRest);
  await finish('the applications to close', Promise.all(replicas.map((replica) => replica.close())));
  await waitFor('the replicas to exit by themselves', () => replicas.every(({ isRunning }) => !isRunning));
  const pids = replicas.flatMap(({ clientPids }) => clientPids);
  await waitFor('the ZooKeeper client processes to exit', () => survivingClients(pids).length === 0);
}

/** Turns a hang into an error. */
async function finish(what: string, work: Promise<unknown>): Promise<void> {
  let isSettled = false;
  const settle = () => (isSettled = true);
  work.then(settle, settle);
  await waitFor(what, () => isSettled);
  await work;
}
