import { type ExceptionFilter, Inject, Injectable } from '@nestjs/common';
import { ApplicationConfig, DiscoveryService, MetadataScanner } from '@nestjs/core';
import { GatewayErrorFilter, LockErrorFilter, MessageErrorLog } from './lock-error.filter';

// The metadata keys of @UseFilters, @WebSocketGateway and @MessagePattern. The last two are in optional packages.
const FILTERS = '__exceptionFilters__';
const GATEWAY = 'websockets:is_gateway';
const MESSAGE_PATTERN = 'microservices:pattern';

const GATEWAY_FILTER = new GatewayErrorFilter();
const MESSAGE_LOG = new MessageErrorLog();

/** Puts our filters behind the application's own. In the constructor, as `connectMicroservice` precedes all hooks. */
@Injectable()
export class ErrorFilterBinder {
  constructor(
    @Inject(ApplicationConfig) config: ApplicationConfig,
    @Inject(DiscoveryService) discovery: DiscoveryService,
    @Inject(LockErrorFilter) globalFilter: LockErrorFilter,
  ) {
    // Nest tries the first filter last, and adds the application's after this. An APP_FILTER could come before them.
    config.addGlobalFilter(globalFilter);
    for (const { metatype } of discovery.getProviders()) {
      if (metatype && Reflect.hasMetadata(GATEWAY, metatype)) addFilter(metatype, GATEWAY_FILTER);
    }
    for (const { metatype } of discovery.getControllers()) {
      const prototype = metatype?.prototype as Record<string, object>;
      for (const key of new MetadataScanner().getAllMethodNames(prototype)) {
        if (Reflect.hasMetadata(MESSAGE_PATTERN, prototype[key]!)) addFilter(prototype[key]!, MESSAGE_LOG);
      }
    }
  }
}

function addFilter(target: object, filter: ExceptionFilter): void {
  const filters = (Reflect.getMetadata(FILTERS, target) as unknown[] | undefined) ?? [];
  if (!filters.includes(filter)) Reflect.defineMetadata(FILTERS, [filter, ...filters], target);
}
