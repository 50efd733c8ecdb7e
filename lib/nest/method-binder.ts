// How a locked method gets its service. An interceptor would miss cron jobs and direct calls, and a static service
// would be wrong with two applications in a process.
import { Inject, Injectable, type OnApplicationBootstrap, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService, ModulesContainer } from '@nestjs/core';
import { ZookeeperLockService } from '../zookeeper-lock.service';
import { copyMetadata, hasLockedMethods, LOCK_SERVICE, type Method } from './locked-methods';
import { encloseWrappers } from './wrappers';

type Provider = ReturnType<DiscoveryService['getProviders']>[number];

/** Has Nest inject the service into each object of the class. By then, its class decorators have wrapped what they will. */
export function injectService(prototype: object): void {
  if (LOCK_SERVICE in prototype) return;
  Inject(ZookeeperLockService)(prototype, LOCK_SERVICE);
  Object.defineProperty(prototype, LOCK_SERVICE, {
    set(this: object, service: ZookeeperLockService) {
      Object.defineProperty(this, LOCK_SERVICE, {
        value: service,
        writable: true,
        configurable: true,
        enumerable: true,
      });
      encloseWrappers(this);
    },
  });
}

/** Gives the service to values and to what factories return, into which Nest injects nothing. */
@Injectable()
export class MethodBinder implements OnModuleInit, OnApplicationBootstrap {
  /** Binding starts here, because another module's `onModuleInit` may come before ours and call a locked method. */
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(ZookeeperLockService) private readonly service: ZookeeperLockService,
  ) {
    for (const provider of discovery.getProviders()) this.bindProvider(provider);
    // Nest has no hook for a module that is loaded lazily.
    onAdded(modules, ({ providers }) => onAdded(providers, (provider) => this.bindProvider(provider)));
  }

  onModuleInit(): void {
    for (const instance of this.instances) this.bind(instance);
  }

  /** Other modules wrap methods in their `onModuleInit`. */
  onApplicationBootstrap(): void {
    for (const instance of this.instances) if (hasLockedMethods(instance)) encloseWrappers(instance);
  }

  private get instances(): unknown[] {
    return [...this.discovery.getProviders(), ...this.discovery.getControllers()].flatMap(instancesOf);
  }

  private bindProvider(provider: Provider): void {
    if (!provider.isNotMetatype) return;
    const bindInstances = (): void => instancesOf(provider).forEach((instance) => this.bind(instance));
    bindInstances();
    // Its factory may have been called already, and still be running.
    void provider.settlementSignal?.asPromise().then(bindInstances);
    if (!provider.isFactory) return;
    const factory = provider.metatype as Method;
    provider.metatype = copyMetadata(factory, async (...args: unknown[]) => this.bind(await factory(...args)));
  }

  private bind(instance: unknown): unknown {
    if (hasLockedMethods(instance)) instance[LOCK_SERVICE] ??= this.service;
    return instance;
  }
}

function instancesOf(provider: Provider): unknown[] {
  return [provider, ...provider.getStaticTransientInstances()].map((holder) => holder?.instance as unknown);
}

function onAdded<Key, Value>(map: Map<Key, Value>, listener: (value: Value) => void): void {
  const set = map.set.bind(map);
  map.set = (key, value) => {
    listener(value);
    return set(key, value);
  };
}
