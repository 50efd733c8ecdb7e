// Reads the `tls` option. No error shows a value, as any of them may be a key in the wrong place.
import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import { type TlsSettings, toContextOptions } from '../zookeeper/tls-settings';
import { flag, type Parser } from './option-values';

const FIELDS: Record<keyof TlsSettings, Parser<string>> = {
  ca: certificates,
  cert: certificates,
  key: pem,
  pfx(value) {
    if (value instanceof Uint8Array && value.length > 0) return Buffer.from(value).toString('base64');
    throw new Error('expected the bytes of a PKCS#12 file, as a Buffer');
  },
  passphrase(value) {
    if (typeof value === 'string') return value;
    throw new Error('expected a string');
  },
  servername(value) {
    const name = typeof value === 'string' ? value.trim() : '';
    if (isIP(name) || /^[\w.-]+$/.test(name)) return name;
    throw new Error('expected a host name, without a port');
  },
};

export function tls(value: unknown): (() => TlsSettings) | undefined {
  if (typeof value === 'boolean' || typeof value === 'string') return flag(value) ? () => ({}) : undefined;
  if (typeof value !== 'object' || !value || Symbol.iterator in value) throw new Error('expected true, or an object');
  const given = Object.entries(value).filter(([, field]) => field !== undefined);
  const settings: TlsSettings = Object.fromEntries(given.map(([name, field]) => [name, readField(name, field)]));
  if (!settings.cert !== !settings.key) throw new Error('"cert" and "key" go together');
  if (settings.cert && settings.pfx) throw new Error('give either "pfx", or "cert" and "key"');
  try {
    createSecureContext(toContextOptions(settings));
  } catch (error) {
    const { message } = error as Error;
    if (/decrypt|mac verify|password/.test(message)) throw new Error('"passphrase" is wrong or missing');
    if (/mismatch/.test(message)) throw new Error('"key" is not the key of "cert"');
    throw new Error(`${settings.pfx ? '"pfx"' : '"cert" or "key"'} cannot be used (${message})`);
  }
  return () => settings;
}

function readField(name: string, value: unknown): string {
  if (!Object.hasOwn(FIELDS, name)) throw new Error(`it has no "${name}". Known: ${Object.keys(FIELDS).join(', ')}`);
  try {
    return FIELDS[name as keyof TlsSettings](value);
  } catch (error) {
    throw new Error(`in "${name}", ${(error as Error).message}`);
  }
}

/** Node ignores a `ca` that it cannot read, and the server would then be blamed for it. */
function certificates(value: unknown): string {
  const text = [value].flat().map(pem).join('\n');
  const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  try {
    if (blocks.length > 0) return blocks.map((block) => new X509Certificate(block).toString()).join('');
  } catch {
    // The same error as for none.
  }
  throw new Error('expected whole certificates');
}

/** Mends what environment variables and YAML do to the lines: "\n" spelled out, indentation, spaces for line ends. */
function pem(value: unknown): string {
  const text = typeof value === 'string' ? value : value instanceof Uint8Array ? Buffer.from(value).toString() : '';
  const blocks = [...text.replace(/\\[nr]/g, '\n').matchAll(/(-----BEGIN [\w ]+-----)([^]*?)(-----END [\w ]+-----)/g)];
  if (blocks.length === 0) throw new Error('expected the content of a PEM file, as a string or Buffer (not its path)');
  // A key in the older encrypted form has headers, which need their spaces and the blank line after them.
  const linesOf = (body: string): string => body.trim().replace(body.includes(':') ? /[ \t]*\n[ \t]*/g : /\s+/g, '\n');
  return blocks.map(([, begin, body, end]) => `${begin}\n${linesOf(body!)}\n${end}\n`).join('');
}
