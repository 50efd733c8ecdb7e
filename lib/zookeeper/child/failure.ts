// Says why a server cannot be used. The addon only ever reports a lost connection.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { connect as connectTls, type TLSSocket } from 'node:tls';
import type { TlsSettings } from '../tls-settings';
import type { Address } from './address-book';

export interface Failure {
  reason: string;
  /** Trying again will not help until someone changes a setting. */
  isCertain?: boolean;
}

const STATUS_PATIENCE = 500;
/** A server's first handshake is slow. Only one that has just hung up on us is asked, so it is not dead. */
const GREETING_PATIENCE = 3000;
const TOO_MANY = 'this machine has more connections than "maxClientCnxns" allows';
const NO_SASL = 'SASL (Kerberos) is not supported';

export function explainDemandForAuthentication(hasCredentials: boolean): Failure {
  const reason = hasCredentials
    ? `the server does not accept the "auth" option alone. It probably requires SASL, and ${NO_SASL}`
    : `the server requires authentication. Set the "auth" option if it takes digest credentials; ${NO_SASL}`;
  return { reason, isCertain: true };
}

export function explainTlsError(error: NodeJS.ErrnoException, socket: TLSSocket, tls: TlsSettings): Failure {
  const { code = '', message } = error;
  if (socket.authorizationError) {
    const advice =
      code === 'ERR_TLS_CERT_ALTNAME_INVALID'
        ? 'is for another name. Use its name in "connect" or "tls.servername"'
        : /EXPIRED|NOT_YET_VALID/.test(code)
          ? "has expired or is not valid yet, by this machine's clock"
          : 'is not trusted. Give its authority in "tls.ca"';
    return { reason: `its certificate ${advice} (${message.trim()})`, isCertain: true };
  }
  if (/ALERT.*(CERTIFICATE|UNKNOWN_CA)/.test(code)) return { reason: explainRejection(tls), isCertain: true };
  if (/WRONG_VERSION|PACKET_LENGTH/.test(code)) return { reason: 'the port does not speak TLS', isCertain: true };
  if (code.startsWith('ERR_SSL')) return { reason: `TLS failed (${code}). Perhaps ${explainRejection(tls)}` };
  if (socket.authorized || !/ECONNRESET|EPIPE/.test(code)) return { reason: `the connection failed (${code})` };
  const causes = `the port is not its "secureClientPort", ${TOO_MANY}, or ${explainRejection(tls)}`;
  return { reason: `the server hung up in the TLS handshake. Likely causes: ${causes}` };
}

function explainRejection({ cert, pfx }: TlsSettings): string {
  if (!cert && !pfx) return 'the server requires a client certificate, in "tls.cert" and "tls.key"';
  const validTo = cert && new X509Certificate(cert).validTo;
  if (validTo && Date.parse(validTo) < Date.now()) return `our client certificate expired on ${validTo}`;
  return 'the server does not accept our client certificate';
}

/** For a server that ended a TLS connection in good order, before any session began. */
export function explainTlsHangUp(tls: TlsSettings): Failure {
  return { reason: `the server hung up. Likely causes: it has no quorum, ${TOO_MANY}, or ${explainRejection(tls)}` };
}

/** Finds out why a connection without TLS ended before any session began. It sends nothing secret. */
export async function probe({ ip, host: { port } }: Address): Promise<Failure> {
  // The one command that servers answer by default.
  const status = await firstAnswer(connect(port, ip), 'data', STATUS_PATIENCE, 'srvr\n');
  if (/^E(CONNREFUSED|\w+UNREACH|ACCES|PERM)/.test(status)) return { reason: `could not connect (${status})` };
  if (/not currently serving|^ReadOnly/.test(status)) return { reason: 'the server is starting, or has no quorum' };
  if (/zookeeper|whitelist|ABORT_ERR/i.test(status)) return { reason: 'could not connect' };
  const unchecked = connectTls({ host: ip, port, rejectUnauthorized: false });
  const greeting = await firstAnswer(unchecked, 'secureConnect', GREETING_PATIENCE);
  if (greeting === '' || greeting.includes('ALERT')) {
    return { reason: 'the port expects TLS. Set the "tls" option', isCertain: true };
  }
  return { reason: `the server hung up. Likely causes: ${TOO_MANY}, or there is no ZooKeeper behind this port` };
}

/** Resolves with what the event brings, or with the code of what went wrong. */
async function firstAnswer(socket: Socket, event: string, patience: number, question = ''): Promise<string> {
  socket.on('error', () => {}).write(question);
  const signal = AbortSignal.timeout(patience);
  const ending = once(socket, 'end', { signal }).then(() => ['EOF']);
  try {
    return String(await Promise.race([once(socket, event, { signal }), ending]));
  } catch (error) {
    return String((error as NodeJS.ErrnoException).code);
  } finally {
    socket.destroy();
  }
}
