import { waitFor } from '../../scripts/wait-for';
import type { Violation } from './checker';
import { Cluster, type ClusterPlan } from './cluster';
import { awaitServers, divergedServers, restartEveryServer, ServersError } from './faults/servers';
import { now } from './history';
import { awaitCleanEnsemble, survivingClients } from './leftovers';
import { Nemesis } from './nemesis';
import { awaitProgress, PATIENCE } from './progress';
import { Random } from './random';

const ROUNDS_PER_THOROUGH_CHECK = 4;
const ROUNDS_TO_TEST_FENCING = 4;

/** A run goes on until it has had its duration and its faults, and for one round at least. */
export interface Plan extends ClusterPlan {
  seed: number;
  /** In milliseconds. */
  duration: number;
  faults: number;
}

/** Plays one run and records its history. Resolves with what failed among the checks that need the live system. */
export async function run(plan: Plan, onRound: (faults: number) => void): Promise<Violation[]> {
  const cluster = await Cluster.start(plan);
  const { ensemble, replicas, store, sessionTimeout, tickTime } = cluster;
  let stage: { check: Violation['check']; from: number } = { check: 'error', from: now() };
  try {
    await Promise.all(replicas.map((replica) => replica.boot()));
    await Promise.all(replicas.map(({ controls, name }) => controls.call('work', `${plan.seed} ${name}`)));
    await awaitProgress(replicas, false);

    const scene = {
      ensemble,
      store,
      sessionTimeout,
      tickTime,
      random: new Random(String(plan.seed)),
      failure: new AbortController(),
    };
    const nemesis = new Nemesis(scene, replicas, cluster.recorder);
    const endsAt = now() + plan.duration;
    for (let round = 1, isLast = false; !isLast; round++) {
      stage = { check: 'progress', from: now() };
      await nemesis.playRound();
      for (const server of await divergedServers(ensemble)) cluster.recorder.record({ type: 'diverged', server });
      // A round can pass without a stale write, by chance.
      const hasTestedFencing = store.wasPutToTheTest || round >= ROUNDS_TO_TEST_FENCING;
      isLast = now() >= endsAt && nemesis.faults >= plan.faults && hasTestedFencing;
      await awaitProgress(replicas, isLast || round % ROUNDS_PER_THOROUGH_CHECK === 0);
      onRound(nemesis.faults);
    }
    stage = { check: 'tick', from: now() };
    // A released replica reports nothing, and drops from a job's record what the others would go by.
    if (plan.released === 0 && plan.jobs > 0) await settleTicks(cluster);
    stage = { check: 'leftover', from: now() };
    await windDown(cluster);
    await restartEveryServer(ensemble);
    return [];
  } catch (error) {
    // Whatever was awaited, servers that cannot serve are the better explanation.
    const cause =
      error instanceof ServersError
        ? error
        : await awaitServers(ensemble).then(
            () => error,
            (down) => down,
          );
    const check = cause instanceof ServersError ? 'servers' : stage.check;
    return [{ check, message: (cause as Error).message, from: stage.from, until: now() }];
  } finally {
    await cluster.stop();
  }
}

async function settleTicks({ replicas, jobs, recorder }: Cluster): Promise<void> {
  const until = Date.now();
  const haveSucceeded = async () => {
    const successes = await replicas[0]!.controls.call('lastSuccesses');
    // A job that has never run has missed nothing.
    return jobs.every(({ name, period }) => (successes[name] ?? Infinity) > until - period);
  };
  await waitFor('a success of each job', haveSucceeded, PATIENCE);
  recorder.record({ type: 'ticks settled', until });
}

async function windDown({ ensemble, replicas, options }: Cluster): Promise<void> {
  await finish('the callers to return', Promise.all(replicas.map(({ controls }) => controls.call('rest'))));
  // Long enough for the search that finds a crashed replica's folders, and for a stock server to remove containers.
  await awaitCleanEnsemble(ensemble, PATIENCE, options.auth);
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
