import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { LOCK_SERVICE, lockedMethodsOf, type LockHost } from './locked-methods';
import { ZookeeperLockService } from '../zookeeper-lock.service';

type ValueOf<T> = T extends Map<unknown, infer Value> ? Value : never;
type Provider = ValueOf<ValueOf<ModulesContainer>['providers']>;

/** Finishes the decorator's wiring where Nest's property injection does not reach. */
@Injectable()
export class MethodBinder implements OnModuleInit {
  constructor(
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(ZookeeperLockService) private readonly service: ZookeeperLockService,
  ) {}

  onModuleInit(): void {
    for (const provider of this.providers) {
      const transients = provider.getStaticTransientInstances().map((transient) => transient?.instance as unknown);
      for (const instance of [provider.instance as unknown, ...transients]) this.bind(instance);
      if (provider.isFactory && (provider.isTransient || !provider.isDependencyTreeStatic())) {
        const factory = provider.metatype as (...args: unknown[]) => unknown;
        provider.metatype = async (...args: unknown[]) => this.bind(await factory(...args));
      }
    }
  }

  private get providers(): Provider[] {
    return [...this.modules.values()].flatMap((module) => [
      ...module.providers.values(),
      ...module.controllers.values(),
    ]);
  }

  /** Nest injects properties only into objects that it constructs, not into values or what factories return. */
  private bind(instance: unknown): unknown {
    if (lockedMethodsOf(instance).length > 0) (instance as LockHost)[LOCK_SERVICE] ??= this.service;
    return instance;
  }
}
