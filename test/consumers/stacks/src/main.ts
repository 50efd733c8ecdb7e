import type { AddressInfo, Server } from 'node:net';
import { ApolloDriver, type ApolloDriverConfig } from '@nestjs/apollo';
import { Module } from '@nestjs/common';
import { APP_FILTER, NestFactory } from '@nestjs/core';
import { EventEmitterModule } from '@nestjs/event-emitter';
import { GraphQLModule } from '@nestjs/graphql';
import { ClientTCP, Transport } from '@nestjs/microservices';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { WsAdapter } from '@nestjs/platform-ws';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { ZookeeperLockModule } from 'nestjs-zookeeper-lock';
import { CatchAllFilter } from './catch-all.filter';
import { EventListeners, FieldHandlers, Gateway, GraphqlHandlers, HttpHandlers, MessageHandlers } from './handlers';
import { RelayController } from './relay.controller';

const host = '127.0.0.1';

@Module({
  imports: [
    ZookeeperLockModule.forRoot({ connect: process.env.ZOOKEEPER, waitTimeout: process.env.WAIT ?? 200 }),
    EventEmitterModule.forRoot(),
    GraphQLModule.forRoot<ApolloDriverConfig>({ driver: ApolloDriver, autoSchemaFile: true }),
  ],
  controllers: [HttpHandlers, MessageHandlers, RelayController],
  providers: [
    GraphqlHandlers,
    FieldHandlers,
    Gateway,
    EventListeners,
    ...(process.env.CATCH_ALL ? [{ provide: APP_FILTER, useClass: CatchAllFilter }] : []),
  ],
})
class AppModule {}

async function main(): Promise<void> {
  const app = await NestFactory.create(AppModule, new FastifyAdapter());
  app.enableShutdownHooks();
  app.useWebSocketAdapter(new WsAdapter(app));
  const microservice = app.connectMicroservice(
    { transport: Transport.TCP, options: { host, port: 0 } },
    { inheritAppConfig: !process.env.OWN_CONFIG },
  );
  await app.startAllMicroservices();
  const { port } = microservice.unwrap<Server>().address() as AddressInfo;
  app.get(RelayController).client = new ClientTCP({ host, port });
  SwaggerModule.setup('api', app, SwaggerModule.createDocument(app, new DocumentBuilder().build()), { ui: false });
  await app.listen(0, host);
  console.log(`Serving ${await app.getUrl()}`);
}

void main();
