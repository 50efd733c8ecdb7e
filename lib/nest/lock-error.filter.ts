import { type ArgumentsHost, Catch, type ExceptionFilter } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { throwError } from 'rxjs';
import { LockError } from '../errors';
import { logger } from '../runtime/event-stream';

/** Gives GraphQL and microservice clients what HTTP clients get: the code and a fixed text. */
@Catch(LockError)
export class LockErrorFilter extends BaseExceptionFilter {
  override catch(error: LockError, host: ArgumentsHost): unknown {
    switch (host.getType<string>()) {
      case 'http':
        return super.catch(error, host);
      case 'graphql':
        throw Object.assign(new Error(replyTo(error).message, { cause: error }), { extensions: { code: error.code } });
      case 'rpc':
        return throwError(() => replyTo(error));
      default:
        throw error;
    }
  }
}

interface GatewayClient {
  readyState?: unknown;
  send(text: string): void;
  emit(event: string, data: object): void;
}

/** The same for a WebSocket gateway, to which Nest applies no global filter. */
@Catch(LockError)
export class GatewayErrorFilter implements ExceptionFilter {
  catch(error: LockError, host: ArgumentsHost): void {
    logger.warn(error.detail);
    const client = host.switchToWs().getClient<GatewayClient>();
    const data = replyTo(error);
    // A plain WebSocket has no events of its own; a Socket.IO client has.
    if (typeof client.readyState === 'number') client.send(JSON.stringify({ event: 'exception', data }));
    else client.emit('exception', data);
  }
}

/** Nest asks `error instanceof` each type that a filter catches. This one logs a lock error, and always says no. */
class LoggedInPassing {
  static [Symbol.hasInstance](error: unknown): boolean {
    if (error instanceof LockError) logger.warn(error.detail);
    return false;
  }
}

/**
 * Logs the lock errors of a message handler: Nest logs no `HttpException`, the sender of an event gets no reply, and a
 * hybrid application's microservice skips global filters. It catches nothing, because a filter on a handler would take
 * errors away from the application's global ones.
 */
@Catch(LoggedInPassing)
export class MessageErrorLog implements ExceptionFilter {
  catch(): void {}
}

function replyTo(error: LockError): { status: 'error'; message: string } {
  return { status: 'error', ...(error.getResponse() as { message: string }) };
}
