import { afterAll, beforeAll } from 'vitest';
import { Authority } from '../../scripts/zookeeper/certificates';
import { type SecureOptions, startSecureZookeeper } from '../../scripts/zookeeper/secure';

export const authority = new Authority();
export const { ca } = authority;
export const mutual = { ca, ...authority.issue('shop') };

/** A server whose certificate is for `localhost` alone, and not for its address. */
export function useSecureZookeeper(options: Partial<SecureOptions> = {}) {
  let ensemble: Awaited<ReturnType<typeof startSecureZookeeper>>;
  beforeAll(async () => {
    ensemble = await startSecureZookeeper({ identity: authority.issue('localhost'), ...options });
  });
  afterAll(() => ensemble?.stop());
  return () => Object.assign(ensemble, { secureConnect: `localhost:${ensemble.securePort}` });
}
