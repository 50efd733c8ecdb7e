import { once } from 'node:events';
import { Controller, Get, Headers, Param } from '@nestjs/common';
import { EventEmitter2 } from '@nestjs/event-emitter';
import type { ClientTCP } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { WebSocket } from 'ws';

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

  @Get('tell-gateway/:id')
  async tellGateway(@Headers('host') host: string, @Param('id') id: string): Promise<unknown> {
    const socket = new WebSocket(`ws://${host}/socket`);
    await once(socket, 'open');
    socket.send(JSON.stringify({ event: 'pay', data: id }));
    const [reply] = await once(socket, 'message');
    socket.close();
    return JSON.parse(String(reply));
  }

  @Get('emit/:event/:id')
  emit(@Param('event') event: string, @Param('id') id: string): Promise<unknown[]> {
    return this.events.emitAsync(event, id);
  }
}
