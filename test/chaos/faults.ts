import { setTimeout as delay } from 'node:timers/promises';
import { waitFor } from '../../scripts/wait-for';
import type { Ensemble } from '../../scripts/zookeeper/launcher';
import type { Operation } from '../../scripts/zookeeper/proxy';
import type { CounterStore } from './counter-store';
import { JOBS } from './jobs';
import type { Random } from './random';
import type { Part, Replica } from './replica';

export interface Scene {
  ensemble: Ensemble;
  store: CounterStore;
  sessionTimeout: number;
  random: Random;
}

/** Resolves once it has healed what it broke. */
export type Fault = (scene: Scene, victim: Replica) => Promise<void>;

/** Ranges of durations, in session timeouts. */
type Span = [min: number, max: number];
const BRIEFLY: Span = [0.05, 0.6];
const AROUND_EXPIRY: Span = [0.6, 1.3];
const BEYOND_EXPIRY: Span = [1.5, 1.9];
/** The replicas' `stallTimeout`, in session timeouts: short, so that some freezes outlast it. */
export const STALL_TIMEOUT = 1.5;

const BOTH: Part[] = ['application', 'child'];
const DROPS_PER_FAULT = 12;
const TRAP_PATIENCE = 1000;
const AIMING_PATIENCE = 1000;
const LINGERING_JOBS = ['hand-over', 'plain', 'long', 'fair', 'reader', 'writer', 'permit', 'a and b', 'mixed plain'];

export const REPLICA_FAULTS: Record<string, Fault> = {
  'kill the application': whileHolding(kill(['application'])),
  'kill the child': whileHolding(kill(['child'])),
  'kill both': whileHolding(kill(BOTH)),
  'pause the application': whileHolding(pause(['application'])),
  'pause the child': whileHolding(pause(['child'])),
  'pause both': whileHolding(pause(BOTH)),
  'pause a writer until it is overtaken': pauseWriter,
  'block the event loop': whileHolding((scene, victim) => victim.controls.call('block', anyDuration(scene))),
  'black-hole the link': whileHolding(sever('blackHole', [BRIEFLY, AROUND_EXPIRY])),
  'cut the link': whileHolding(sever('refuse', [BRIEFLY, AROUND_EXPIRY])),
  // By starving it. Closing it from outside would be a loss that no holder can be told of in time.
  'expire the session in a black hole': whileHolding(sever('blackHole', [BEYOND_EXPIRY])),
  'expire the session behind a cut': whileHolding(sever('refuse', [BEYOND_EXPIRY])),
  'drop replies to create': drop('dropNextReply', ['create']),
  'drop replies to delete': drop('dropNextReply', ['delete']),
  'drop other replies': drop('dropNextReply', ['getData', 'setData', 'getChildren', 'createContainer']),
  'drop requests': drop('dropNextRequest', ['create', 'delete']),
};

export const ENSEMBLE_FAULTS: Record<string, (scene: Scene) => Promise<void>> = {
  async 'kill the leader'({ ensemble }) {
    const leader = await ensemble.leader();
    await leader.kill();
    await ensemble.serving();
    await leader.start();
    await ensemble.serving();
  },
  async 'lose and regain quorum'(scene) {
    const servers = scene.random.shuffle(scene.ensemble.servers).slice(1);
    await Promise.all(servers.map((server) => server.kill()));
    await delay(anyDuration(scene));
    await Promise.all(servers.map((server) => server.start()));
    await scene.ensemble.serving();
  },
};

/** Keeps the victim inside one section for the length of the fault: left to chance, it would mostly be waiting. */
function whileHolding(fault: Fault): Fault {
  return async (scene, victim) => {
    await victim.controls.call('linger', scene.random.pick(LINGERING_JOBS));
    // Another victim may be lingering in the same lock.
    await isSoon(async () => (await victim.controls.call('status')).isLingering, AIMING_PATIENCE);
    await fault(scene, victim);
    await victim.controls.call('status');
    await victim.controls.call('linger');
  };
}

function kill(parts: Part[]): Fault {
  return async ({ ensemble, random }, victim) => {
    await victim.kill(parts);
    if (victim.isRunning) return;
    await ensemble.serving();
    await victim.boot();
    await victim.controls.call('work', String(random.between(0, 1)));
  };
}

function pause(parts: Part[]): Fault {
  return async (scene, victim) => {
    const resume = victim.pause(parts);
    await delay(anyDuration(scene));
    resume();
  };
}

/** Freezes a holder between its read and its write, which is what an unfenced counter cannot survive. */
async function pauseWriter({ store, random }: Scene, victim: Replica): Promise<void> {
  const title = random.pick(['plain', 'fair', 'writer']);
  const counter = JOBS[title]!.names[0]!;
  await victim.controls.call('linger', title);
  await waitFor(`${victim.name} to hold "${counter}"`, async () => (await victim.controls.call('status')).isLingering);
  const resume = victim.pause(BOTH);
  const writes = store.writesTo(counter);
  await waitFor(`a successor of ${victim.name} to write "${counter}"`, () => store.writesTo(counter) > writes).finally(
    resume,
  );
  await victim.controls.call('linger');
}

function sever(how: 'blackHole' | 'refuse', spans: Span[]): Fault {
  return async (scene, { proxies }) => {
    for (const proxy of proxies) proxy[how]();
    await delay(anyDuration(scene, spans));
    for (const proxy of proxies) proxy.heal();
  };
}

/** After each drop the victim is kept away for a moment, so that another replica has the lock by the time it retries. */
function drop(how: 'dropNextReply' | 'dropNextRequest', operations: Operation[]): Fault {
  return async (scene, victim) => {
    const { proxies } = victim;
    for (let drops = 0; drops < DROPS_PER_FAULT; drops++) {
      const operation = scene.random.pick(operations);
      const before = proxies.map(({ requests }) => requests[operation]);
      const proxy = await waitFor(`${victim.name} to send ${operation}`, () =>
        proxies.find(({ requests }, index) => requests[operation] > before[index]!),
      );
      // If another fault moves the victim to another server, the trap springs whenever it comes back.
      await Promise.race([proxy[how](operation), delay(TRAP_PATIENCE)]);
      await sever('refuse', [[0, 0.04]])(scene, victim);
    }
  };
}

function anyDuration({ random, sessionTimeout }: Scene, spans = [BRIEFLY, AROUND_EXPIRY, BEYOND_EXPIRY]): number {
  return random.between(...random.pick(spans)) * sessionTimeout;
}

async function isSoon(probe: () => unknown, patience: number): Promise<boolean> {
  const deadline = performance.now() + patience;
  while (!(await probe())) {
    if (performance.now() > deadline) return false;
    await delay(10);
  }
  return true;
}
