import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { hasApt, unpackDebianPackages } from './debian';

export interface Installation {
  java: string;
  classPath: string;
}

const HOMEBREW_PREFIXES = ['/opt/homebrew', '/usr/local', '/home/linuxbrew/.linuxbrew'];
// The logging back end first, then what the server loads. An unpacked jar's manifest points at the system's folder.
const DEBIAN_JARS = ['slf4j-simple', 'slf4j-api', 'zookeeper', 'zookeeper-jute', 'metrics-core', 'snappy-java'];
const DEBIAN_SERVER_PACKAGES = ['libzookeeper-java', 'libslf4j-java', 'libdropwizard-metrics-java', 'libsnappy-java'];

const HOW_TO_INSTALL = `Install ZooKeeper 3.8 or later and Java in one of these ways, then run the command again:
  Debian, Ubuntu   sudo apt-get install libzookeeper-java default-jre-headless
  macOS            brew install zookeeper
  elsewhere        install Java 11 or later, unpack apache-zookeeper-<version>-bin.tar.gz from
                   https://zookeeper.apache.org/releases.html and set ZOOKEEPER_HOME to that folder`;

/** Prefers what is installed, and gets the rest without root. */
export function findOrGetZookeeper(): Installation {
  try {
    const classPath = findServer() ?? getServer();
    return { classPath, java: findJava() ?? getJava() };
  } catch (cause) {
    throw new Error(`Cannot run a ZooKeeper server: ${(cause as Error).message}\n${HOW_TO_INSTALL}`, { cause });
  }
}

function findServer(): string | undefined {
  const home = process.env.ZOOKEEPER_HOME;
  if (!home) return debianClassPath('/') ?? homebrewClassPath();
  const classPath = releaseClassPath(home);
  if (!classPath) throw new Error(`ZOOKEEPER_HOME is ${home}, but neither it nor its lib folder has a ZooKeeper jar`);
  return classPath;
}

function getServer(): string {
  let classPath: string | undefined;
  if (hasApt()) {
    classPath = debianClassPath(unpackDebianPackages('zookeeper', DEBIAN_SERVER_PACKAGES));
  } else if (runs('brew', '--version')) {
    console.error('Installing ZooKeeper with Homebrew');
    execFileSync('brew', ['install', 'zookeeper'], { stdio: 'inherit' });
    classPath = homebrewClassPath();
  }
  if (!classPath) throw new Error('none is installed, and neither apt nor Homebrew could supply one');
  return classPath;
}

function debianClassPath(root: string): string | undefined {
  const jars = DEBIAN_JARS.map((name) => join(root, 'usr/share/java', `${name}.jar`));
  return jars.every((jar) => existsSync(jar)) ? jars.join(delimiter) : undefined;
}

function homebrewClassPath(): string | undefined {
  return HOMEBREW_PREFIXES.map((prefix) => releaseClassPath(join(prefix, 'opt/zookeeper/libexec'))).find(Boolean);
}

function releaseClassPath(home: string): string | undefined {
  const folders = [home, join(home, 'lib')].filter((folder) => existsSync(folder));
  const hasServer = folders.some((folder) => readdirSync(folder).some((file) => /^zookeeper.*\.jar$/.test(file)));
  return hasServer ? folders.map((folder) => join(folder, '*')).join(delimiter) : undefined;
}

function findJava(): string | undefined {
  const { JAVA_HOME } = process.env;
  return [
    ...(JAVA_HOME ? [join(JAVA_HOME, 'bin/java')] : []),
    'java',
    ...HOMEBREW_PREFIXES.map((prefix) => join(prefix, 'opt/openjdk/bin/java')),
  ].find((java) => runs(java, '-version'));
}

function getJava(): string {
  if (!hasApt()) throw new Error('Java is not installed');
  // The default package is only a link; the runtime is its one versioned dependency.
  const root = unpackDebianPackages('java', ['default-jre-headless'], /\bopenjdk-\d+-jre-headless\b/g);
  return join(root, 'usr/lib/jvm/default-java/bin/java');
}

function runs(program: string, argument: string): boolean {
  return spawnSync(program, [argument]).status === 0;
}
