import type { Event, Mode } from './history';

/** A time in which an application's event loop did not run, and the time that it then took to catch up. */
export interface Freeze {
  from: number;
  until: number;
}

/** One run of a handler. */
export interface Hold {
  by: string;
  id: number;
  names: string[];
  mode: Mode;
  grantedAt: number;
  beganAt: number;
  /** When it stopped relying on the lock: it returned, its signal aborted, or its process was killed. */
  stoppedAt: number;
  /** Whether it returned with its signal not aborted. */
  hasFinished?: boolean;
  token?: bigint;
  /** The due time, if it is a run of a scheduled job. */
  tick?: number;
  /** All those of its process. */
  freezes: Freeze[];
}

interface Process {
  running: Map<number, Hold>;
  freezes: Freeze[];
  killedAt: number;
}

/** The holds of each name, in the order in which they began. A hold of several names is listed under each. */
export function holdsByName(history: readonly Event[]): Map<string, Hold[]> {
  const byName = new Map<string, Hold[]>();
  const processes = new Map<string, Process>();
  const processOf = (name: string): Process =>
    getOrAdd(processes, name, () => ({ running: new Map(), freezes: [], killedAt: Infinity }));

  for (const event of history) {
    const { at, by } = event;
    const { running, freezes, killedAt } = processOf(by);
    if (event.type === 'begin') {
      const { hold: id, names, mode, grantedAt } = event;
      // A kill is recorded just before it is sent, so a handler can still begin after it.
      const hold: Hold = { by, id, names, mode, grantedAt, beganAt: at, stoppedAt: Math.max(at, killedAt), freezes };
      running.set(id, hold);
      for (const name of names) getOrAdd(byName, name, () => []).push(hold);
    } else if (event.type === 'token') running.get(event.hold)!.token = BigInt(event.token);
    else if (event.type === 'tick') running.get(event.hold)!.tick = event.tick;
    else if (event.type === 'told') stop(running.get(event.hold)!, at);
    else if (event.type === 'end') {
      const hold = running.get(event.hold)!;
      hold.hasFinished = !event.wasTold;
      stop(hold, at);
      running.delete(event.hold);
    } else if (event.type === 'thawed') freezes.push({ from: event.since, until: at });
    else if (event.type === 'killed') {
      const victim = processOf(event.target);
      victim.killedAt = at;
      for (const hold of victim.running.values()) stop(hold, at);
    }
  }
  return byName;
}

function stop(hold: Hold, at: number): void {
  hold.stoppedAt = Math.min(hold.stoppedAt, at);
}

function getOrAdd<T>(map: Map<string, T>, key: string, create: () => NoInfer<T>): T {
  if (!map.has(key)) map.set(key, create());
  return map.get(key)!;
}
