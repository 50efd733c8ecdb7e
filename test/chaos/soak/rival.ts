// Holds the locks that the soak waits for, in a process of its own so that its memory is not counted.
import type { Lock, LockOptions } from 'nestjs-zookeeper-lock';
import { startApplication } from '../application';
import { Channel } from '../channel';

const application = startApplication({ connect: process.argv[2] });
let held: Lock[] = [];

const rival = {
  async hold(calls: [name: string, options: LockOptions][]) {
    const { locks } = await application;
    held = await Promise.all(calls.map(([name, options]) => locks.acquire(name, options)));
  },
  async release() {
    await Promise.all(held.map((lock) => lock.release()));
  },
};

export type Rival = typeof rival;

new Channel(process, rival);
process.on('disconnect', () => process.exit());
