import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import ZooKeeper from 'zookeeper';

export interface Sightings {
  /** The sessions that were seen to own the path as an ephemeral node. */
  owners: Set<string>;
  /** Whether the path was ever the folder of a queue. */
  wasFolder: boolean;
}

const NO_NODE = '-101 ';
const LOOK_INTERVAL = 25;

/** Looks at a lock's path again and again while `work` runs, with a client that shares no code with the module. */
export async function whileWatching<T>(connect: string, path: string, work: () => Promise<T>): Promise<[T, Sightings]> {
  const client = new ZooKeeper({ connect, timeout: 10_000, debug_level: 0 });
  const connected = once(client, 'connect');
  client.init({});
  await connected;

  const sightings: Sightings = { owners: new Set(), wasFolder: false };
  const done = new AbortController();
  const keepLooking = async (): Promise<void> => {
    while (!done.signal.aborted) {
      const stat = await client.exists(path, false).catch((error: Error) => {
        if (!error.message.startsWith(NO_NODE)) throw error;
      });
      if (stat && Number(`0x${stat.ephemeralOwner}`) === 0) sightings.wasFolder = true;
      else if (stat) sightings.owners.add(String(stat.ephemeralOwner));
      await sleep(LOOK_INTERVAL);
    }
  };
  try {
    const [result] = await Promise.all([work().finally(() => done.abort()), keepLooking()]);
    return [result, sightings];
  } finally {
    done.abort();
    client.close();
  }
}
