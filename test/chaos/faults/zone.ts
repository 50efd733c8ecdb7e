import { setTimeout as delay } from 'node:timers/promises';
import type { Proxy } from '../../../scripts/zookeeper/proxy';
import type { Replica } from '../replica';
import { BOTH } from './processes';
import { AROUND_EXPIRY, BRIEFLY, durationIn, type Scene, type Span } from './scene';

/** Begins a hiccup, and returns the function that ends it. */
type Hiccup = (victim: Replica, link: Proxy) => () => void;

const HICCUPS: Record<string, Hiccup> = {
  'pause the child': (victim) => victim.pause(['child']),
  'pause both': (victim) => victim.pause(BOTH),
  'stall the link'(_victim, link) {
    link.blackHole();
    return () => link.heal();
  },
};
/** From the end of a hiccup to the server's death, in ticks. A follower tells the leader of its clients every half tick. */
const OFFSETS: Span[] = [
  [-0.5, 0],
  [0.02, 0.2],
  [0.02, 0.2],
  [0.02, 0.2],
  [0.02, 0.2],
  [0.2, 1],
];
/** Mostly as long as a holder can bear, which leaves the least time between its lease's end and its session's. */
const LENGTHS: Span[] = [
  [0.05, 0.5],
  [0.5, 0.64],
  [0.5, 0.64],
  [0.5, 0.64],
];
/** How long the other servers stay out of reach. */
const CUTS: Span[] = [BRIEFLY, AROUND_EXPIRY, AROUND_EXPIRY, AROUND_EXPIRY];
/** By when the longest hiccup and its offset are over, in session timeouts. */
const DEATH_AFTER = 0.85;

/** One follower, and replicas that can reach no other. Each has a hiccup at about the time when that server dies. */
export class Zone {
  private constructor(
    private readonly scene: Scene,
    private readonly index: number,
  ) {}

  /** Not around the leader: an election gives every session its whole timeout anew. */
  static async aroundFollower(scene: Scene): Promise<Zone> {
    const { servers } = scene.ensemble;
    const leader = await scene.ensemble.leader();
    return new Zone(scene, servers.indexOf(scene.random.pick(servers.filter((server) => server !== leader))));
  }

  confine({ proxies }: Replica): void {
    for (const proxy of proxies.toSpliced(this.index, 1)) proxy.refuse();
  }

  /** The name of a fault for a confined replica, and the fault. Begin it together with `killServer`. */
  drawFault(): [string, (scene: Scene, victim: Replica) => Promise<void>] {
    const hiccup = this.scene.random.pick(Object.keys(HICCUPS));
    return [`${hiccup}, then lose the only server`, (scene, victim) => this.suffer(HICCUPS[hiccup]!, scene, victim)];
  }

  untilDeath(): Promise<void> {
    return delay(DEATH_AFTER * this.scene.sessionTimeout);
  }

  async killServer(): Promise<void> {
    const server = this.scene.ensemble.servers[this.index]!;
    await server.kill();
    await delay(durationIn(this.scene, [BRIEFLY]));
    await server.start();
  }

  private async suffer(hiccup: Hiccup, scene: Scene, victim: Replica): Promise<void> {
    const { random, sessionTimeout, tickTime } = scene;
    const length = durationIn(scene, LENGTHS);
    const offset = random.between(...random.pick(OFFSETS)) * tickTime;
    const death = this.untilDeath();
    await delay(Math.max(0, DEATH_AFTER * sessionTimeout - offset - length));
    const end = hiccup(victim, victim.proxies[this.index]!);
    await delay(length);
    end();
    await death;
    await delay(durationIn(scene, CUTS));
    for (const proxy of victim.proxies) proxy.heal();
  }
}
