// The thread of `Relay`. Any local process can reach its port, so nothing is dialled for a connection without a ticket.
import { timingSafeEqual } from 'node:crypto';
import { type AddressInfo, createServer, isIP, type Socket } from 'node:net';
import { checkServerIdentity, connect, createSecureContext, type TLSSocket } from 'node:tls';
import { parentPort, receiveMessageOnPort, workerData } from 'node:worker_threads';
import { toContextOptions } from '../tls-settings';
import { explainTlsError } from './failure';
import type { FailureReport, RelayData, Ticket } from './relay';

/** Where a client's first frame has the session's password. */
const PASSWORD_START = 32;
const PASSWORD_END = 48;
const TICKET_PATIENCE = 2000;

const { tls, channel } = workerData as RelayData;
const secureContext = createSecureContext(toContextOptions(tls));
let ticket: Ticket | undefined;
let current: Socket | undefined;

function accept(local: Socket): void {
  const timer = setTimeout(() => local.destroy(), TICKET_PATIENCE);
  local.on('error', () => {});
  local.on('readable', function onReadable() {
    const start = local.read(PASSWORD_END) as Buffer | null;
    if (!start) return;
    clearTimeout(timer);
    local.off('readable', onReadable);
    const redeemed = redeem(start.subarray(PASSWORD_START));
    if (redeemed) carry(local, start, redeemed);
    else local.destroy();
  });
}

function redeem(password: Buffer): Ticket | undefined {
  // Not by an event, which could come later than the connection.
  for (let posted; (posted = receiveMessageOnPort(channel));) ticket = posted.message as Ticket;
  const latest = ticket;
  const expected = Buffer.from(latest?.oneTimePassword ?? '', 'hex');
  if (!latest || password.length !== expected.length || !timingSafeEqual(password, expected)) return undefined;
  ticket = undefined;
  return latest;
}

function carry(local: Socket, start: Buffer, { address, oneTimePassword, sessionPassword }: Ticket): void {
  // While a silent server keeps us from reading, we would not notice that the addon has left it.
  current?.destroy();
  current = local;
  const remote = dial(address);
  // Nothing is written before the certificate has been checked.
  remote.once('secureConnect', () => {
    remote.write(start.fill(sessionPassword ?? 0, PASSWORD_START, PASSWORD_END, 'hex'));
    local.pipe(remote).pipe(local, { end: false });
  });
  remote.once('error', (error) => {
    const failure = explainTlsError(error, remote, tls);
    channel.postMessage([oneTimePassword, failure] satisfies FailureReport);
  });
  remote.on('error', () => {});
  // Not destroy(): the server's last words may be that the session has expired.
  remote.once('close', () => local.end());
  local.once('close', () => remote.destroy());
}

function dial({ host, ip }: Ticket['address']): TLSSocket {
  const name = tls.servername ?? host.name;
  return connect({
    host: ip,
    port: host.port,
    secureContext,
    // Java ends the handshake on a name with an underscore or a final dot.
    servername: isIP(name) || name.includes('_') ? undefined : name.replace(/\.$/, ''),
    checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    // Or NODE_TLS_REJECT_UNAUTHORIZED, set for some other library's sake, would turn the check off.
    rejectUnauthorized: true,
  }).setNoDelay();
}

const listener = createServer({ noDelay: true }, accept).listen(0, '127.0.0.1', () => {
  parentPort!.postMessage((listener.address() as AddressInfo).port);
});
