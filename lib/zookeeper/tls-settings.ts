import type { SecureContextOptions } from 'node:tls';

/** All text, so that it can go to the child process as JSON. */
export interface TlsSettings {
  ca?: string;
  cert?: string;
  key?: string;
  /** In base 64. */
  pfx?: string;
  passphrase?: string;
  servername?: string;
}

export function toContextOptions({ ca, cert, key, pfx, passphrase }: TlsSettings): SecureContextOptions {
  return { ca, cert, key, passphrase, pfx: pfx && Buffer.from(pfx, 'base64') };
}
