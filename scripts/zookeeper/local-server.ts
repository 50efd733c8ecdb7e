#!/usr/bin/env node
// One ZooKeeper for development, which keeps its data so that fencing tokens go on rising. It ships with the package.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { waitFor } from '../wait-for';
import { findOrGetZookeeper } from './installation';
import { Janitor } from './janitor';
import { isFree } from './ports';
import { Server } from './server';

const FOLDER = resolve('.zookeeper');
const LAST_RUN_FILE = resolve(FOLDER, 'last-run.json');
const USAGE = `Usage: nestjs-zookeeper-lock-server [--port 2181]
Runs a ZooKeeper on 127.0.0.1 until Ctrl-C, and keeps its data in ./.zookeeper`;
const SETTINGS = {
  tickTime: 2000,
  maxClientCnxns: 0,
  'admin.enableServer': 'false',
  'autopurge.purgeInterval': 24,
};

function parsePort(text: string): number {
  const port = /^\s*\d+\s*$/.test(text) ? Number(text) : 0;
  if (port < 1 || port > 65_535) throw new Error(`--port must be a number from 1 to 65535, not "${text}"`);
  return port;
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** ZooKeeper does not lock its data, and two servers would overwrite each other's log. */
async function assertDataIsUnused(): Promise<void> {
  if (!existsSync(LAST_RUN_FILE)) return;
  const { pid, port } = JSON.parse(readFileSync(LAST_RUN_FILE, 'utf8')) as { pid: number; port: number };
  // Either alone may have passed to another program since.
  if (isAlive(pid) && !(await isFree(port))) throw new Error(`It is already running here, on 127.0.0.1:${port}`);
}

async function serve(port: number): Promise<void> {
  await assertDataIsUnused();
  if (!(await isFree(port))) throw new Error(`Cannot listen on 127.0.0.1:${port}. Choose another port with --port`);

  mkdirSync(FOLDER, { recursive: true });
  process.env.ZOOKEEPER_HOME &&= resolve(process.env.ZOOKEEPER_HOME);
  // Whatever has to be downloaded goes under the working folder, and must not litter the project.
  process.chdir(FOLDER);
  writeFileSync('.gitignore', '*\n');
  writeFileSync(LAST_RUN_FILE, JSON.stringify({ pid: process.pid, port }));
  const server = new Server({
    id: 1,
    port,
    // Relative, because Java would misread a backslash or an accent in zoo.cfg, and keep the data somewhere else.
    folder: 'data',
    settings: SETTINGS,
    jvmArgs: [],
    installation: findOrGetZookeeper(),
    janitor: new Janitor(),
  });
  await server.start();
  await waitFor(`ZooKeeper to serve on 127.0.0.1:${port}`, () => {
    server.assertNotCrashed();
    return server.mode();
  });
  console.log(`ZooKeeper serves on 127.0.0.1:${port}, with its data in ${FOLDER}. Ctrl-C stops it.`);
  await server.exited();
  server.assertNotCrashed();
  throw new Error('ZooKeeper was killed');
}

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: { port: { type: 'string', default: '2181' }, help: { type: 'boolean', short: 'h' } },
  });
  if (values.help) console.log(USAGE);
  else await serve(parsePort(values.port));
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});
