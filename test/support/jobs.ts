import { readFileSync } from 'node:fs';
import type { LockEvent } from 'nestjs-zookeeper-lock';

export const EVERY_SECOND = '* * * * * *';
/** Every firing of it is of the same tick. */
export const YEARLY = '0 0 1 1 *';

/** What the job of replica-program.ts wrote. A released replica knows no `tick`. */
export function readLog(file: string) {
  return readFileSync(file, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map(
      (line) =>
        JSON.parse(line) as { what: string; firedAt: number; at: number; pid: number; tick?: number; tenant?: string },
    );
}

export const starts = (file: string) => readLog(file).filter(({ what }) => what === 'start');

export function eventsOf<Type extends LockEvent['type']>(type: Type, ...replicas: { events: LockEvent[] }[]) {
  return replicas.flatMap(({ events }) => events).filter((event) => event.type === type) as (LockEvent & {
    type: Type;
  })[];
}

export function complaintsOf(...replicas: { logs: string[] }[]) {
  return replicas.flatMap(({ logs }) => logs).filter((line) => /^(warn|error)/.test(line));
}
