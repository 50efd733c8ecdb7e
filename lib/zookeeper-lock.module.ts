import { type DynamicModule, Module, type ModuleMetadata, type Provider } from '@nestjs/common';
import { WIRING } from './nest/wiring';
import { MODULE_OPTIONS, TESTING_SERVICE } from './nest/tokens';
import { ChildClient } from './zookeeper/child-client';
import type { ZookeeperLockModuleAsyncOptions, ZookeeperLockModuleOptions } from './zookeeper-lock.options';
import { ZookeeperLockService } from './zookeeper-lock.service';

/** Provides `ZookeeperLockService` and makes `@DistributedLock` work. It is global: import it once. */
@Module({})
export class ZookeeperLockModule {
  /** Configures the module with fixed options. */
  static forRoot(options: ZookeeperLockModuleOptions = {}): DynamicModule {
    // A factory keeps the credentials out of the module's metadata, which Nest may serialise.
    return createModule({ provide: MODULE_OPTIONS, useFactory: () => options });
  }

  /** Configures the module from other providers. None of them may have a `@DistributedLock` method: that is a cycle. */
  static forRootAsync({ imports, useFactory, inject }: ZookeeperLockModuleAsyncOptions): DynamicModule {
    if (typeof useFactory !== 'function') throw new TypeError('ZookeeperLockModule.forRootAsync needs a useFactory');
    return createModule({ provide: MODULE_OPTIONS, useFactory, inject }, imports);
  }
}

function createModule(options: Provider, imports: ModuleMetadata['imports'] = []): DynamicModule {
  const service: Provider = {
    provide: ZookeeperLockService,
    inject: [MODULE_OPTIONS, { token: TESTING_SERVICE, optional: true }],
    useFactory: (given?: ZookeeperLockModuleOptions, testing?: ZookeeperLockService) =>
      testing ?? new ZookeeperLockService(given, (settings, listener) => new ChildClient(settings, listener)),
  };
  return {
    module: ZookeeperLockModule,
    global: true,
    imports,
    providers: [options, service, ...WIRING],
    exports: [MODULE_OPTIONS, ZookeeperLockService],
  };
}
