import { isIPv6 } from 'node:net';
import type { Host } from './client';

const DEFAULT_PORT = 2181;

/** What env files, templates and shells leave in a path. ZooKeeper would take each as another, valid, path. */
const MANGLINGS: [sign: RegExp, what: string][] = [
  [/["'`\p{Pi}\p{Pf}]/u, 'a quote'],
  [/[$%{}<>]|\(\(|@\w+@|__[A-Z_]+__|^~/, 'a variable that was not filled in'],
  [/(?<![a-z\d])undefined(?![a-z\d])|(^|[/_.-])(null|None)([/_.-]|$)|\/\//, 'the trace of a variable that was not set'],
  [/#/, 'a comment'],
  [/\\|^[a-z]:\//i, 'a backslash or a Windows drive'],
  [/^[A-Z_]*=|=\/|^rootPath\s*[=:]|[,;]$|[[\]]/, 'a piece of the file that it was written in'],
  [/\s\/|\/\s|[^\S ]|\p{Cf}/u, 'a stray space or an invisible character'],
];

/** Reads `host[:port],…[/chroot]`. The chroot is `''` when there is none. Throws an error that says what is wrong. */
export function parseConnectString(text: string): { hosts: Host[]; chroot: string } {
  const hosts: Host[] = [];
  const chroots = new Set<string>();
  for (const part of text.replace(/\b(zk|zookeeper):\/\//gi, '').split(/[,;\n]/)) {
    if (part.includes('://')) throw new Error('it takes host:port pairs, not URLs');
    const slash = part.indexOf('/');
    if (slash >= 0) chroots.add(parseChroot(part.slice(slash)));
    const addresses = (slash >= 0 ? part.slice(0, slash) : part).replace(/\s*:\s*(?=\d)/g, ':').split(/\s+/);
    hosts.push(...addresses.filter(Boolean).map(parseHost));
  }
  if (hosts.length === 0) throw new Error('it names no host');
  if (chroots.size > 1) throw new Error('it names more than one chroot');
  return { hosts, chroot: [...chroots].join('') };
}

function parseChroot(text: string): string {
  const chroot = normalizePath(text);
  // Spaces may separate hosts, so in "zk1/app zk2" the second host would become part of the path.
  if (chroot.includes(' ')) throw new Error('its chroot has a space in it. Separate hosts with commas');
  return chroot;
}

function parseHost(text: string): Host {
  if (isIPv6(text) && !/:\d{4}$/.test(text)) return { name: text, port: DEFAULT_PORT };
  const [, ipv6, name, port = DEFAULT_PORT] = /^(?:\[(.+)\]|([\w.-]+))(?::(\d+))?$/.exec(text) ?? [];
  const host = ipv6 !== undefined && isIPv6(ipv6) ? ipv6 : name;
  if (host === undefined || /^\d+$/.test(host)) {
    throw new Error(`${JSON.stringify(text)} is not host, host:port or [IPv6 address]:port`);
  }
  if (+port < 1 || +port > 65_535) throw new Error(`port ${port} is not between 1 and 65535`);
  return { name: host, port: +port };
}

export function formatHost({ name, port }: Host): string {
  return isIPv6(name) ? `[${name}]:${port}` : `${name}:${port}`;
}

/**
 * Turns ` locks/billing/ ` into `/locks/billing`, and `/` into `''`. A mangled path is refused, not mended: replicas
 * that already run with it would keep their locks in another place than those that mended it.
 */
export function normalizePath(text: string): string {
  const segments = text.trim().split('/').filter(Boolean);
  if (segments.some((segment) => segment === '.' || segment === '..')) throw new Error('"." and ".." are not allowed');
  if (/[\p{Cc}\p{Cs}\p{Co}\u{fff0}-\u{10ffff}]/u.test(segments.join(''))) {
    throw new Error('ZooKeeper does not allow one of its characters');
  }
  if (text.length > 1024) throw new Error('it is longer than 1024 characters');
  const mangling = MANGLINGS.find(([sign]) => sign.test(text.trim()));
  if (mangling)
    throw new Error(`the path has ${mangling[1]} in it, so it may not be where other replicas keep their locks`);
  return segments.map((segment) => `/${segment}`).join('');
}
