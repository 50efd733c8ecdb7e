import type { Provider } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { ErrorFilterBinder } from './error-filter-binder';
import { LockErrorFilter } from './lock-error.filter';
import { MethodBinder } from './method-binder';
import { SchedulerBinder } from './scheduler-binder';

/** What connects the service to the application, for the real module and the testing module alike. */
export const WIRING: Provider[] = [DiscoveryService, MethodBinder, SchedulerBinder, LockErrorFilter, ErrorFilterBinder];
