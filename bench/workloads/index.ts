import { FOLDERS } from './folders';
import { FOOTPRINT } from './footprint';
import { LINK_CHECK } from './link-check';
import { LOOPBACK } from './loopback';
import { NETWORK_RACES, NETWORK_WAITS, ROUND_TRIPS } from './network';
import { SAMPLE_APP } from './sample-app';
import { TAKEOVER } from './takeover';
import { TLS } from './tls';
import type { Workload } from './workload';

export const WORKLOADS: Workload[] = [
  LINK_CHECK,
  ...ROUND_TRIPS,
  ...NETWORK_RACES,
  ...NETWORK_WAITS,
  ...LOOPBACK,
  TAKEOVER,
  ...FOOTPRINT,
  // Last in its setup, because its scheduled job takes locks for as long as it runs.
  SAMPLE_APP,
  FOLDERS,
  ...TLS,
];
