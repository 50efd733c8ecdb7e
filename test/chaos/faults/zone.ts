import { setTimeout as delay } from 'node:timers/promises';
import type { Proxy } from '../../../scripts/zookeeper/proxy';
import type { Replica } from '../replica';
import { BOTH } from './processes';
import { AROUND_EXPIRY, BEYOND_EXPIRY, BRIEFLY, durationIn, type Scene, type Span, WITHIN_THE_LEASE } from './scene';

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
  [0, 0.25],
  [0, 0.25],
  [0.25, 1],
];
/** By when the longest hiccup and its offset are over, in session timeouts. */
const DEATH_AFTER = 0.85;

/** One server, and replicas that can reach no other. Each has a hiccup at about the time when that server dies. */
export class Zone {
  private readonly index: number;

  constructor(private readonly scene: Scene) {
    this.index = scene.random.pick([...scene.ensemble.servers.keys()]);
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
    await delay(durationIn(this.scene, [AROUND_EXPIRY]));
    await server.start();
  }

  private async suffer(hiccup: Hiccup, scene: Scene, victim: Replica): Promise<void> {
    const { random, sessionTimeout, tickTime } = scene;
    const length = durationIn(scene, [BRIEFLY, WITHIN_THE_LEASE, WITHIN_THE_LEASE, WITHIN_THE_LEASE]);
    const offset = random.between(...random.pick(OFFSETS)) * tickTime;
    const death = this.untilDeath();
    await delay(Math.max(0, DEATH_AFTER * sessionTimeout - offset - length));
    const end = hiccup(victim, victim.proxies[this.index]!);
    await delay(length);
    end();
    await death;
    await delay(durationIn(scene, [BRIEFLY, AROUND_EXPIRY, AROUND_EXPIRY, BEYOND_EXPIRY]));
    for (const proxy of victim.proxies) proxy.heal();
  }
}
