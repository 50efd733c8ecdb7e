// Sets up the fixture apps beside this file as users would: outside the checkout, with packages of their own.
import { execFile } from 'node:child_process';
import { cp, mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

export const INSTALL_TIMEOUT = 900_000;

/** Resolves with everything that the program printed, and rejects with it if the program fails. */
export async function run(cwd: string, [program, ...args]: string[], env: NodeJS.ProcessEnv = {}): Promise<string> {
  const options = { cwd, env: { ...process.env, NO_COLOR: '1', ...env }, timeout: INSTALL_TIMEOUT };
  const { stdout, stderr } = await promisify(execFile)(program!, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout + stderr;
}

export class Workspace {
  private constructor(
    readonly folder: string,
    readonly tarball: string,
  ) {}

  /** Makes a temporary folder, and packs the built package into it. */
  static async create(): Promise<Workspace> {
    const folder = await mkdtemp(join(tmpdir(), 'lock-consumers-'));
    await run('.', ['npm', 'pack', '--silent', '--ignore-scripts', '--pack-destination', folder]);
    const [tarball] = await readdir(folder);
    return new Workspace(folder, join(folder, tarball!));
  }

  /** Resolves with the folder of a new copy of the fixture. */
  async copy(fixture: string): Promise<string> {
    const app = await mkdtemp(join(this.folder, `${fixture}-`));
    await cp(join('test/consumers', fixture), app, { recursive: true });
    return app;
  }

  /** Copies a fixture and runs `npm install` with these arguments in it. Resolves with the app's folder. */
  async install(fixture: string, ...args: string[]): Promise<string> {
    const app = await this.copy(fixture);
    await run(app, ['npm', 'install', '--include=dev', '--prefer-offline', '--no-audit', '--no-fund', ...args]);
    return app;
  }

  remove(): Promise<void> {
    return rm(this.folder, { recursive: true, force: true });
  }
}
