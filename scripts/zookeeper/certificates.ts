import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from './cache';

export interface Identity {
  cert: string;
  key: string;
}

const NEW_KEY = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes'];
const DAY = 86_400_000;

/** For `openssl ca`, which alone can make a certificate that has expired, on old and new versions alike. */
const SIGNER_CONFIG = `
[ca]
default_ca = signer
[signer]
certificate = ca
private_key = ca-key
database = index
serial = serial
new_certs_dir = .
default_md = sha256
policy = policy
[policy]
commonName = supplied
`;

/** A throwaway certificate authority. It needs `openssl`, and keeps nothing on disk. */
export class Authority {
  private readonly own: Identity;

  constructor(name = 'Throwaway authority') {
    this.own = withOpenssl({}, (run, read) => {
      run('req', '-x509', ...NEW_KEY, '-subj', `/CN=${name}`, '-keyout', 'key', '-out', 'cert');
      return { cert: read('cert').toString(), key: read('key').toString() };
    });
  }

  get ca(): string {
    return this.own.cert;
  }

  /** @param days Below zero for a certificate that has expired. */
  issue(name: string, alternativeNames = `DNS:${name}`, days = 30): Identity {
    const files = { ca: this.own.cert, 'ca-key': this.own.key, names: `subjectAltName=${alternativeNames}` };
    const signer = { config: SIGNER_CONFIG, index: '', serial: `01${randomBytes(8).toString('hex')}` };
    const dates = ['-startdate', dateIn(Math.min(days, 0) - 1), '-enddate', dateIn(days)];
    return withOpenssl({ ...files, ...signer }, (run, read) => {
      run('req', ...NEW_KEY, '-subj', `/CN=${name}`, '-keyout', 'key', '-out', 'request');
      run(
        'ca',
        '-batch',
        '-notext',
        '-config',
        'config',
        ...dates,
        '-in',
        'request',
        '-extfile',
        'names',
        '-out',
        'cert',
      );
      return { cert: read('cert').toString(), key: read('key').toString() };
    });
  }

  /** For a server that is reached as `localhost` or `127.0.0.1`. */
  issueForLoopback(): Identity {
    return this.issue('localhost', 'DNS:localhost,IP:127.0.0.1');
  }
}

export function toPfx(identity: Identity, passphrase: string): Buffer {
  return withOpenssl({ ...identity }, (run, read) => {
    run('pkcs12', '-export', '-in', 'cert', '-inkey', 'key', '-passout', `pass:${passphrase}`, '-out', 'pfx');
    return read('pfx');
  });
}

/** As YYMMDDHHMMSSZ. */
function dateIn(days: number): string {
  return `${new Date(Date.now() + days * DAY).toISOString().replace(/\D/g, '').slice(2, 14)}Z`;
}

function withOpenssl<T>(
  files: Record<string, string>,
  work: (run: (...args: string[]) => void, read: (file: string) => Buffer) => T,
): T {
  const folder = mkdtempSync(join(cacheFolder('data'), 'certificates-'));
  try {
    for (const [file, content] of Object.entries(files)) writeFileSync(join(folder, file), content);
    return work(
      (...args) => void execFileSync('openssl', args, { cwd: folder, stdio: 'pipe' }),
      (file) => readFileSync(join(folder, file)),
    );
  } finally {
    rmSync(folder, { recursive: true });
  }
}
