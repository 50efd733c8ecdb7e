import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { LOCK_SERVICE, lockedMethodsOf, type LockHost } from './locked-methods';
import { markTicks } from './scheduler-bridge';
import { ZookeeperLockService } from './zookeeper-lock.service';

/** Finishes the decorator's wiring where Nest's property injection does not reach. */
@Injectable()
export class MethodBinder implements OnModuleInit {
  constructor(
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(ZookeeperLockService) private readonly service: ZookeeperLockService,
  ) {
    // Nest initialises modules from the largest distance down, and we must come before the scheduler.
    for (const module of modules.values()) if (module.hasProvider(MethodBinder)) module.distance = Infinity;
  }

  onModuleInit(): void {
    const instances = new Set<object>();
    for (const { providers, controllers } of this.modules.values()) {
      for (const wrapper of [...providers.values(), ...controllers.values()]) {
        const isStatic = wrapper.isDependencyTreeStatic();
        const transients = wrapper.getStaticTransientInstances().map((transient) => transient?.instance as unknown);
        for (const instance of [wrapper.instance as unknown, ...transients]) this.bind(instance);
        if (isStatic && typeof wrapper.instance === 'object' && wrapper.instance) instances.add(wrapper.instance);
        if (wrapper.isFactory && (!isStatic || wrapper.isTransient)) {
          const factory = wrapper.metatype as (...args: unknown[]) => unknown;
          wrapper.metatype = async (...args: unknown[]) => this.bind(await factory(...args));
        }
      }
    }
    markTicks([...instances]);
  }

  /** Nest injects properties only into objects that it constructs, not into values or what factories return. */
  private bind(instance: unknown): unknown {
    if (lockedMethodsOf(instance).length > 0) (instance as LockHost)[LOCK_SERVICE] ??= this.service;
    return instance;
  }
}
