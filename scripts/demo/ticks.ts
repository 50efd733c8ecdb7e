import { waitFor } from '../wait-for';
import type { Replica } from './replicas';

interface Run {
  name: string;
  tick: number;
}

// The schedule of the sample app's report.
const PERIOD = 2_000;
const TICKS = 3;

/** Shows who ran the cron job's first ticks after `since`. Returns what went wrong. */
export async function showTicks(replicas: Replica[], since: number): Promise<string[]> {
  console.log(`\nMeanwhile every replica had the same @Cron job, due every ${PERIOD / 1000} s\n`);
  const first = Math.ceil(since / PERIOD);
  const end = first + TICKS;
  // A run of a later tick shows that every replica has had its chance at these.
  const runs = await waitFor('the cron job to run', async () => {
    const soFar = (await Promise.all(replicas.map(runsOf))).flat();
    return soFar.some(({ tick }) => tick >= end) && soFar;
  });

  const faults: string[] = [];
  for (let tick = first; tick < end; tick++) {
    const time = new Date(tick * PERIOD).toTimeString().slice(0, 8);
    const names = runs.filter((run) => run.tick === tick).map(({ name }) => name);
    console.log(`  ${time}  ran on ${names.join(', ') || 'no replica'}`);
    if (names.length !== 1) faults.push(`the tick at ${time} ran ${names.length} times`);
  }
  return faults;
}

async function runsOf(replica: Replica): Promise<Run[]> {
  const times = await replica.json<string[]>('GET', '/reports');
  return times.map((time) => ({ name: replica.name, tick: Math.round(Date.parse(time) / PERIOD) }));
}
