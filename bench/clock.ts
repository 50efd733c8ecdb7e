/** Milliseconds on the system's monotonic clock, which every process shares, the JVM's `nanoTime` included. */
export function now(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
}
