import { setTimeout as delay } from 'node:timers/promises';
import type { Operation } from '../../../scripts/zookeeper/proxy';
import {
  AROUND_EXPIRY,
  BEYOND_EXPIRY,
  BRIEFLY,
  durationIn,
  type Fault,
  type Span,
  WITHIN_THE_LEASE,
  waitUnlessFailed,
} from './scene';

const DROPS_PER_FAULT = 5;
const DROP_PATIENCE = 300;
const SURVIVABLE = [BRIEFLY, WITHIN_THE_LEASE, AROUND_EXPIRY];

export const LINK_FAULTS = {
  'black-hole the link': sever('blackHole', SURVIVABLE),
  'cut the link': sever('refuse', SURVIVABLE),
  // By starving it. Closing it from outside would be a loss that no holder can be told of in time.
  'expire the session in a black hole': sever('blackHole', [BEYOND_EXPIRY]),
  'expire the session behind a cut': sever('refuse', [BEYOND_EXPIRY]),
  'drop replies to create': drop('dropNextReply', ['create']),
  'drop replies to delete': drop('dropNextReply', ['delete']),
  'drop other replies': drop('dropNextReply', ['getData', 'setData', 'getChildren']),
  'drop requests': drop('dropNextRequest', ['create', 'delete', 'setData']),
  async 'slow the link'(scene, victim) {
    victim.slowLinkBy(
      durationIn(scene, [
        [0.01, 0.05],
        [0.05, 0.3],
      ]),
    );
    await delay(durationIn(scene, SURVIVABLE));
    victim.slowLinkBy(0);
  },
  async 'throttle requests'(scene, { proxies }) {
    const duration = durationIn(scene);
    const share = scene.random.pick([0.1, 0.5, 0.9, 1]);
    for (const proxy of proxies) proxy.throttles = () => scene.random.between(0, 1) < share;
    await delay(duration);
    for (const proxy of proxies) proxy.throttles = () => false;
  },
} satisfies Record<string, Fault>;

function sever(how: 'blackHole' | 'refuse', spans: Span[]): Fault {
  return async (scene, { proxies }) => {
    for (const proxy of proxies) proxy[how]();
    await delay(durationIn(scene, spans));
    for (const proxy of proxies) proxy.heal();
  };
}

/** After each drop the victim is kept away for a moment, so that another replica has the lock by the time it retries. */
function drop(how: 'dropNextReply' | 'dropNextRequest', operations: Operation[]): Fault {
  return async (scene, victim) => {
    const { proxies } = victim;
    const dropOne = async () => {
      const operation = scene.random.pick(operations);
      const drops = proxies.map((proxy) => proxy[how](operation).then(() => true));
      const hasDropped = await Promise.race([...drops, delay(DROP_PATIENCE, false)]);
      for (const proxy of proxies) proxy.cancelDrops();
      return hasDropped;
    };
    for (let drops = 0; drops < DROPS_PER_FAULT; drops++) {
      await waitUnlessFailed(scene, `${victim.name} to send ${operations.join(' or ')}`, dropOne);
      await sever('refuse', [[0, 0.04]])(scene, victim);
    }
  };
}
