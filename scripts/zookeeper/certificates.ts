import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from './cache';

export interface Identity {
  cert: string;
  key: string;
}

const NEW_KEY = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes'];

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
    return withOpenssl(files, (run, read) => {
      run('req', ...NEW_KEY, '-subj', `/CN=${name}`, '-keyout', 'key', '-out', 'request');
      const signer = ['-CA', 'ca', '-CAkey', 'ca-key', '-CAcreateserial'];
      run('x509', '-req', '-in', 'request', ...signer, '-days', String(days), '-extfile', 'names', '-out', 'cert');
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
