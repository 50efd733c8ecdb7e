import { type Sightings, whileWatching } from './lock-node';
import type { Replica } from './replicas';

interface Hold {
  name: string;
  startedAt: number;
  endedAt: number;
}

const LOCK_PATH = '/mylock/lock1';
const TIMELINE_WIDTH = 48;

/** Has every replica ask for one lock at once, and draws who held it when. Returns what went wrong. */
export async function showHolds(replicas: Replica[], connect: string): Promise<string[]> {
  console.log(`\nEach replica holds ${LOCK_PATH} for 1.8 s (· waiting, █ holding)\n`);
  const askedAt = Date.now();
  const [holds, sightings] = await whileWatching(connect, LOCK_PATH, () =>
    Promise.all(
      replicas.map(async (replica) => ({
        name: replica.name,
        ...(await replica.json<Omit<Hold, 'name'>>('POST', '/work')),
      })),
    ),
  );
  holds.sort((a, b) => a.startedAt - b.startedAt);
  drawTimeline(holds, askedAt);

  const gaps = holds.slice(1).map((hold, index) => hold.startedAt - holds[index]!.endedAt);
  const overlaps = gaps.filter((gap) => gap < 0).length;
  const idle = gaps.reduce((total, gap) => total + Math.max(gap, 0), 0);
  console.log(`\n  ${overlaps} overlaps; idle for ${idle} ms in all between holders`);
  return [...(overlaps > 0 ? [`${overlaps} holds overlapped`] : []), ...showSightings(sightings, replicas.length)];
}

/** So light a contention needs no queue: each replica creates the one node, and retries when it goes. */
function showSightings({ owners, wasFolder }: Sightings, replicas: number): string[] {
  if (wasFolder) return [`${LOCK_PATH} became the folder of a queue`];
  console.log(`  one ephemeral node, owned by ${owners.size} sessions in turn; no queue folder`);
  return owners.size === replicas ? [] : [`${owners.size} of ${replicas} replicas were seen to own ${LOCK_PATH}`];
}

function drawTimeline(holds: Hold[], origin: number): void {
  const span = Math.max(...holds.map(({ endedAt }) => endedAt)) - origin;
  const column = (time: number): number => Math.round(((time - origin) / span) * TIMELINE_WIDTH);
  for (const { name, startedAt, endedAt } of holds) {
    const bar = '·'.repeat(column(startedAt)).padEnd(column(endedAt), '█').padEnd(TIMELINE_WIDTH);
    console.log(`  ${name}  ${bar}  ${startedAt - origin}-${endedAt - origin} ms`);
  }
}
