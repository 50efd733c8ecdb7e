import { uptime } from 'node:os';

const MAX_CLOCK_SLIP = 20;

let wallClockOffset = -Infinity;
let uptimeOffset = 0;

/** Milliseconds on the system's monotonic clock. */
export function monotonicNow(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
}

/**
 * Milliseconds on a clock that the application and its child process share, and that runs on while the machine is
 * suspended, as the server's does. Linux stops the monotonic clock then, but not the uptime.
 */
export function leaseNow(): number {
  const now = monotonicNow();
  if (process.platform !== 'linux') return now;
  // The uptime is slow to read. It can have jumped only if the wall clock has.
  const offset = Date.now() - now;
  if (Math.abs(offset - wallClockOffset) > MAX_CLOCK_SLIP) {
    const seconds = uptime();
    // Where /proc/uptime is hidden it comes in whole seconds, which would set the two processes' clocks apart.
    if (seconds !== Math.floor((now + uptimeOffset) / 1e3)) uptimeOffset = seconds * 1e3 - now;
    // A pause between the readings would otherwise stay in the offset.
    wallClockOffset = monotonicNow() - now < MAX_CLOCK_SLIP ? offset : -Infinity;
  }
  return now + uptimeOffset;
}
