/** A worker program. Contestants of one family share its processes. */
export type Family = 'ours' | 'ours-tls' | 'curator' | 'bare' | 'redis-semaphore' | 'murlock';

export const CONTESTANTS = {
  service: { family: 'ours', label: 'Ours, service' },
  decorator: { family: 'ours', label: 'Ours, decorator' },
  fair: { family: 'ours', label: 'Ours, fair' },
  tls: { family: 'ours-tls', label: 'Ours, over TLS' },
  curator: { family: 'curator', label: 'Curator' },
  textbook: { family: 'bare', label: 'Textbook 500 ms loop' },
  floor: { family: 'bare', label: 'Floor' },
  'redis-semaphore': { family: 'redis-semaphore', label: 'redis-semaphore (not durable)' },
  murlock: { family: 'murlock', label: 'murlock (not durable)' },
  unlocked: { family: 'bare', label: 'No lock' },
} as const satisfies Record<string, { family: Family; label: string }>;

export type Contestant = keyof typeof CONTESTANTS;

export function familyOf(contestant: Contestant): Family {
  return CONTESTANTS[contestant].family;
}

export function usesRedis(family: Family): boolean {
  return family === 'redis-semaphore' || family === 'murlock';
}
