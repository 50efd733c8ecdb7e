import { once } from 'node:events';
import { join } from 'node:path';
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from 'node:worker_threads';
import type { TlsSettings } from '../tls-settings';
import type { Address } from './address-book';
import type { Failure } from './failure';

export interface RelayData {
  tls: TlsSettings;
  channel: MessagePort;
}

/** Lets one connection through to one server. Both passwords are in hex. */
export interface Ticket {
  address: Address;
  /** The addon presents it in place of the session's password, which can be worked out from the session's id. */
  oneTimePassword: string;
  sessionPassword?: string;
}

/** Why the connection of that ticket ended. */
export type FailureReport = [oneTimePassword: string, failure: Failure];

/**
 * The addon has no TLS, so it connects to this relay on loopback. The relay has a thread of its own, because the
 * addon's `close()` blocks this one until the server has answered.
 */
export class Relay {
  private constructor(
    /** It stays ours for the life of the process, so the addon never sends credentials to another listener. */
    readonly endpoint: string,
    private readonly channel: MessagePort,
  ) {}

  static async start(tls: TlsSettings): Promise<Relay> {
    const { port1, port2 } = new MessageChannel();
    const workerData: RelayData = { tls, channel: port2 };
    const thread = new Worker(join(__dirname, 'relay-thread.js'), { workerData, transferList: [port2] });
    const [port] = await once(thread, 'message');
    thread.unref();
    return new Relay(`127.0.0.1:${port}`, port1);
  }

  /** Returns the one-time password for the next connection. That connection ends the one before it. */
  admit(address: Address, sessionPassword?: string): string {
    const bytes = Buffer.from(crypto.getRandomValues(new Uint8Array(16)));
    // The addon misreads lower case.
    const oneTimePassword = bytes.toString('hex').toUpperCase();
    this.channel.postMessage({ address, oneTimePassword, sessionPassword } satisfies Ticket);
    return oneTimePassword;
  }

  /** The thread reports before it hangs up on the addon, so the report is there when the link breaks. */
  takeFailure(oneTimePassword: string): Failure | undefined {
    for (let report; (report = receiveMessageOnPort(this.channel)?.message as FailureReport | undefined);) {
      if (report[0] === oneTimePassword) return report[1];
    }
    return undefined;
  }
}
