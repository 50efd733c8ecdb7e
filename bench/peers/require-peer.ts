import { createRequire } from 'node:module';
import { resolve } from 'node:path';

export const PEERS_FOLDER = resolve('bench/peers');

/** Untyped, so that the type check passes where the peers are not installed. */
export const requirePeer: (name: string) => unknown = createRequire(`${PEERS_FOLDER}/`);
