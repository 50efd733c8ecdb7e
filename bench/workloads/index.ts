import { FOOTPRINT } from './footprint';
import { FEATURE_RACES, MAIN_RACES } from './races';
import { SAMPLE_APP } from './sample-app';
import { TAKEOVER } from './takeover';
import type { Workload } from './workload';

// The sample app comes last, because its scheduled job takes locks for as long as it runs.
export const WORKLOADS: Workload[] = [...MAIN_RACES, TAKEOVER, ...FEATURE_RACES, ...FOOTPRINT, SAMPLE_APP];
