import { once, type EventEmitter } from 'node:events';
import { requirePeer } from '../peers/require-peer';
import { serve } from './serve';

interface RedisLock {
  acquire(): Promise<void>;
  release(): Promise<void>;
}

const Redis = requirePeer('ioredis') as new (url: string) => EventEmitter;
const { Mutex, Semaphore } = requirePeer('redis-semaphore') as {
  Mutex: new (client: EventEmitter, key: string, options: object) => RedisLock;
  Semaphore: new (client: EventEmitter, key: string, permits: number, options: object) => RedisLock;
};

// Its default of 10 s would make a starved caller throw, where the others wait.
const OPTIONS = { acquireTimeout: Infinity };

void serve(async (url) => {
  const client = new Redis(url);
  await once(client, 'ready');
  return ({ permits }) =>
    async (name, section) => {
      const key = name as string;
      const lock = permits > 1 ? new Semaphore(client, key, permits, OPTIONS) : new Mutex(client, key, OPTIONS);
      await lock.acquire();
      await section();
      await lock.release();
    };
});
