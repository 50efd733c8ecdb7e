import { type DynamicModule, Module, type ModuleMetadata, type Provider } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { FirstToStopModule } from './nest/first-to-stop.module';
import { MODULE_OPTIONS, TESTING_SERVICE } from './nest/tokens';
import { WIRING } from './nest/wiring';
import { listDifferences, type Settings, toSettings, withoutServers } from './runtime/settings';
import { ChildClient } from './zookeeper/child-client';
import type {
  ZookeeperLockModuleAsyncOptions,
  ZookeeperLockModuleOptions,
  ZookeeperLockOptionsFactory,
} from './zookeeper-lock.options';
import { ZookeeperLockService } from './zookeeper-lock.service';

/** Provides `ZookeeperLockService` and makes `@DistributedLock` work. It is global: import it once. */
@Module({})
export class ZookeeperLockModule {
  /** Configures the module with fixed options. */
  static forRoot(options: ZookeeperLockModuleOptions = {}): DynamicModule {
    // A factory keeps the credentials out of the module's metadata, which Nest may serialise.
    return createModule([{ provide: MODULE_OPTIONS, useFactory: () => options }]);
  }

  /** Configures the module from other providers. None of them may have a `@DistributedLock` method: that is a cycle. */
  static forRootAsync(options: ZookeeperLockModuleAsyncOptions): DynamicModule {
    const { imports, useFactory, inject, useClass, useExisting } = options;
    const sources = [useFactory, useClass, useExisting].filter((source) => source !== undefined);
    if (sources.length !== 1 || (!useExisting && typeof sources[0] !== 'function')) {
      throw new TypeError('ZookeeperLockModule.forRootAsync needs one of useFactory, useClass and useExisting');
    }
    if (useFactory) return createModule([{ provide: MODULE_OPTIONS, useFactory, inject }], imports);
    const provider = { provide: MODULE_OPTIONS, useFactory: askFactory, inject: [useClass ?? useExisting!] };
    return createModule(useClass ? [provider, useClass] : [provider], imports);
  }
}

function askFactory(factory: Partial<ZookeeperLockOptionsFactory>): unknown {
  if (typeof factory.createZookeeperLockOptions === 'function') return factory.createZookeeperLockOptions();
  throw new TypeError('The provider given to ZookeeperLockModule.forRootAsync has no createZookeeperLockOptions()');
}

function createModule(optionProviders: Provider[], imports: ModuleMetadata['imports'] = []): DynamicModule {
  const service: Provider = {
    provide: ZookeeperLockService,
    inject: [ModulesContainer, MODULE_OPTIONS, { token: TESTING_SERVICE, optional: true }],
    useFactory: provideService,
  };
  return {
    module: ZookeeperLockModule,
    global: true,
    imports: [...imports, FirstToStopModule],
    providers: [...optionProviders, service, ...WIRING],
    exports: [MODULE_OPTIONS, ZookeeperLockService],
  };
}

const firstImports = new WeakMap<ModulesContainer, { settings: Settings; service: ZookeeperLockService }>();

/** An application has one service. With two, its providers could hold one name at once, under different roots. */
function provideService(
  application: ModulesContainer,
  options?: ZookeeperLockModuleOptions,
  testingService?: ZookeeperLockService,
): ZookeeperLockService {
  const settings = toSettings(testingService ? withoutServers(options) : options);
  const first = firstImports.get(application);
  if (!first) {
    const service = testingService ?? new ZookeeperLockService(options, (...args) => new ChildClient(...args));
    firstImports.set(application, { settings, service });
    return service;
  }
  const differences = listDifferences(first.settings, settings);
  if (differences.length === 0) return first.service;
  throw new Error(
    `ZookeeperLockModule is imported twice, with different options: ${differences.join(', ')}. It is global, so ` +
      'import it once. A single call can have its own rootPath or waitTimeout.',
  );
}
