import { Inject, Module } from '@nestjs/common';
import { metrics, trace } from '@opentelemetry/api';
import { ZookeeperLockService } from '../zookeeper-lock.service';
import { recordJobMetrics } from './job-metrics';
import { recordMetrics } from './metrics';
import { recordSpans, traceHold } from './spans';

const SCOPE = 'nestjs-zookeeper-lock';

/**
 * Reports locks as OpenTelemetry spans and metrics. List it in `imports`, and start the SDK before the application is
 * created: the API gives a meter that records nothing to whoever asks earlier.
 */
@Module({})
export class ZookeeperLockTelemetryModule {
  // Not in onModuleInit, which would miss the first connection and the locks that other modules take as they start.
  constructor(@Inject(ZookeeperLockService) { events$, jobServices, runtime }: ZookeeperLockService) {
    const tracer = trace.getTracer(SCOPE);
    const meter = metrics.getMeter(SCOPE);
    runtime.events.startTrace = (lock) => traceHold(tracer, lock);
    events$.subscribe(recordSpans(tracer));
    events$.subscribe(recordMetrics(meter, runtime));
    events$.subscribe(recordJobMetrics(meter, jobServices));
  }
}
