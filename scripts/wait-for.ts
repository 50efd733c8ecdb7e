import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | null | undefined;

/** Polls until `probe` gives something, and returns it. An error from `probe` ends the wait. */
export async function waitFor<T>(
  what: string,
  probe: () => T | Falsy | Promise<T | Falsy>,
  timeout: number = 45_000,
): Promise<T> {
  const deadline = performance.now() + timeout;
  while (performance.now() < deadline) {
    const result = await probe();
    if (result) return result;
    await sleep(25);
  }
  throw new Error(`Waited ${timeout} ms for ${what}`);
}
