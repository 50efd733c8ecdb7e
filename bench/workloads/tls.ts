// What mutual TLS costs, beside the plain port of the same server. On loopback, no latency hides it.
import type { Contestant } from '../contestants';
import type { Arena } from '../harness/arena';
import { probe } from './footprint';
import { racesOn } from './race-workload';
import type { Workload } from './workload';

const WITH_AND_WITHOUT: Contestant[] = ['service', 'tls'];
const onBothPorts = racesOn('tls');

async function measureFootprint(arena: Arena, contestant: Contestant): ReturnType<typeof probe> {
  const address = contestant === 'tls' ? arena.secureAddress() : await arena.zookeeperAddress();
  const { childRss } = await probe('scaling', address, 'held', '1', '1');
  return { ...(await probe('boot', address)), childRss };
}

export const TLS: Workload[] = [
  onBothPorts('tls-1', 'TLS: a new name each time, 1 caller', WITH_AND_WITHOUT, { newNameEachTime: true }),
  onBothPorts('tls-64', 'TLS: a new name each time, 64 callers', WITH_AND_WITHOUT, {
    newNameEachTime: true,
    callers: 64,
  }),
  {
    name: 'tls-boot',
    title: 'TLS: the time to boot, and the memory of an idle child',
    setups: ['tls'],
    columns: ['time', 'childRss'],
    rows: WITH_AND_WITHOUT.map((contestant) => ({
      contestant,
      measure: (arena) => measureFootprint(arena, contestant),
    })),
  },
];
