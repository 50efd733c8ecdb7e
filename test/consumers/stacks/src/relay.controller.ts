import { Controller, Get, Param } from '@nestjs/common';
import { EventEmitter2 } from '@nestjs/event-emitter';
import type { ClientTCP } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';

/** Lets a test send messages and events over HTTP, and see what their sender gets. */
@Controller()
export class RelayController {
  client!: ClientTCP;

  constructor(private readonly events: EventEmitter2) {}

  @Get('send/:pattern/:id')
  send(@Param('pattern') pattern: string, @Param('id') id: string): Promise<object> {
    return lastValueFrom(this.client.send(pattern, id)).then(
      (reply: unknown) => ({ reply }),
      (error: unknown) => ({ error }),
    );
  }

  @Get('publish/:pattern/:id')
  async publish(@Param('pattern') pattern: string, @Param('id') id: string): Promise<void> {
    await lastValueFrom(this.client.emit(pattern, id), { defaultValue: undefined });
  }

  @Get('emit/:event/:id')
  emit(@Param('event') event: string, @Param('id') id: string): Promise<unknown[]> {
    return this.events.emitAsync(event, id);
  }
}
