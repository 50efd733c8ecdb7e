import { randomInt } from 'node:crypto';
import { createServer, type Server } from 'node:net';

export interface PortReservation {
  first: number;
  release(): void;
}

// Below the range of outgoing connections (from 32768 on Linux), which could take a killed server's port.
const LOWEST_PORT = 12_000;
const BLOCK_SIZE = 16;
const BLOCKS = 1_000;
const ATTEMPTS = 100;

/**
 * Reserves up to 15 consecutive loopback ports. A listener on the port before them marks the block as taken for
 * other launchers, also while the ports themselves are closed.
 */
export async function reservePorts(count: number): Promise<PortReservation> {
  if (count >= BLOCK_SIZE) throw new RangeError(`Cannot reserve ${count} ports at once`);
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const markerPort = LOWEST_PORT + randomInt(BLOCKS) * BLOCK_SIZE;
    const marker = await tryListen(markerPort);
    if (!marker) continue;
    const first = markerPort + 1;
    const free = await Promise.all(Array.from({ length: count }, (_, offset) => isFree(first + offset)));
    if (free.every(Boolean)) {
      marker.unref();
      return { first, release: () => marker.close() };
    }
    marker.close();
  }
  throw new Error(`Found no ${count} free ports on 127.0.0.1`);
}

export async function isFree(port: number): Promise<boolean> {
  const listener = await tryListen(port);
  listener?.close();
  return listener !== undefined;
}

function tryListen(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const listener = createServer((socket) => socket.destroy());
    listener.once('error', () => resolve(undefined)).listen(port, '127.0.0.1', () => resolve(listener));
  });
}
