import { readFileSync } from 'node:fs';
import type { DynamicModule } from '@nestjs/common';
import { ZookeeperLockModule } from 'nestjs-zookeeper-lock';

/** The module as our workers and probes configure it. The address is `host:port`, or `host:port?tls=<JSON file>`. */
export function lockModule(address: string): DynamicModule {
  const [connect, tlsFile] = address.split('?tls=');
  return ZookeeperLockModule.forRoot({ connect, tls: tlsFile && JSON.parse(readFileSync(tlsFile, 'utf8')) });
}
