import { type ArgumentsHost, Catch, Inject } from '@nestjs/common';
import { ApplicationConfig, BaseExceptionFilter } from '@nestjs/core';
import { throwError } from 'rxjs';
import { LockError } from '../errors';
import { logger } from '../runtime/event-stream';

/**
 * Gives GraphQL and microservice clients what HTTP clients get: the code, and no lock name or host. Left to Nest, the
 * former would be sent `error.message`, and the latter "Internal server error".
 */
@Catch(LockError)
export class LockErrorFilter extends BaseExceptionFilter {
  constructor(@Inject(ApplicationConfig) config: ApplicationConfig) {
    super();
    // Nest tries the first filter last. As an APP_FILTER, ours would take errors from the application's own.
    config.getGlobalFilters().unshift(this);
  }

  override catch(error: LockError, host: ArgumentsHost): unknown {
    const body = error.getResponse() as { message: string };
    switch (host.getType<string>()) {
      case 'http':
        return super.catch(error, host);
      case 'graphql':
        throw Object.assign(new Error(body.message, { cause: error }), { extensions: { code: error.code } });
      case 'rpc':
        // Nest logs no HttpException, and the sender of an event gets no reply.
        logger.warn(error.message);
        return throwError(() => ({ status: 'error', ...body }));
      default:
        throw error;
    }
  }
}
