import { expect, onTestFinished } from 'vitest';
import { ChildClient } from '../../dist/zookeeper/child-client';
import { parseConnectString } from '../../dist/zookeeper/connect-string';
import { Connection } from '../../dist/zookeeper/connection';
import { clientPidsOf } from './replica';

/** A session with no lock logic above it. `losses` has the reason for each time that holders were told. */
export async function startSession(connect: string, sessionTimeout = 10_000) {
  const others = clientPidsOf(process.pid);
  const settings = { ...parseConnectString(connect), sessionTimeout, stallTimeout: 60_000 };
  const states: string[] = [];
  const onState = (state: string) => void states.push(state);
  const connection = new Connection((...args) => new ChildClient(...args), settings, onState, Object);
  onTestFinished(() => connection.close('done'));
  await expect.poll(() => connection.state).toBe('connected');
  const { session } = connection;
  const losses: string[] = [];
  session.lease.holders.add({ lose: (reason) => void losses.push(reason) });
  const clientPid = clientPidsOf(process.pid).find((pid) => !others.includes(pid))!;
  return { connection, session, states, losses, clientPid };
}

/** Resolves within about a millisecond of the count's next rise. */
export async function nextRise(count: () => number) {
  const before = count();
  await expect.poll(count, { interval: 1 }).toBeGreaterThan(before);
}
