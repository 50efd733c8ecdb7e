import { Controller, Get, Injectable, type MessageEvent, Param, Sse } from '@nestjs/common';
import { OnEvent } from '@nestjs/event-emitter';
import { Args, Field, ObjectType, Parent, Query, ResolveField, Resolver } from '@nestjs/graphql';
import { EventPattern, MessagePattern, Payload } from '@nestjs/microservices';
import { ApiOperation, ApiResponse } from '@nestjs/swagger';
import { MessageBody, SubscribeMessage, WebSocketGateway, type WsResponse } from '@nestjs/websockets';
import { currentLock, DistributedLock } from 'nestjs-zookeeper-lock';
import { map, Observable, switchMap, timer } from 'rxjs';

const orderLock = (id: string) => `order:${id}`;

/** The name of the lock that the caller holds, once ZooKeeper has confirmed it. */
async function confirmedLock(): Promise<string> {
  const lock = currentLock();
  await lock.assertHeld();
  return lock.name;
}

@Controller()
export class HttpHandlers {
  @DistributedLock(orderLock)
  @Get('lock-above/:id')
  @ApiOperation({ summary: 'Pay an order' })
  @ApiResponse({ status: 409, description: 'Busy' })
  lockAbove(@Param('id') _id: string): Promise<string> {
    return confirmedLock();
  }

  @Get('lock-below/:id')
  @ApiOperation({ summary: 'Pay an order' })
  @ApiResponse({ status: 409, description: 'Busy' })
  @DistributedLock(orderLock)
  lockBelow(@Param('id') _id: string): Promise<string> {
    return confirmedLock();
  }

  @Get('observable/:id')
  @DistributedLock(orderLock)
  observable(@Param('id') _id: string): Observable<string> {
    return timer(10).pipe(switchMap(confirmedLock));
  }

  @Sse('events/:id')
  @DistributedLock(orderLock)
  events(@Param('id') _id: string): Observable<MessageEvent> {
    return timer(10).pipe(
      switchMap(confirmedLock),
      map((data) => ({ data })),
    );
  }
}

@ObjectType()
class Parcel {
  @Field(() => String)
  id!: string;
}

@Resolver(() => Parcel)
export class FieldHandlers {
  @Query(() => Parcel)
  parcel(@Args('id') id: string): Parcel {
    return { id };
  }

  @ResolveField(() => String)
  @DistributedLock((parcel: Parcel) => orderLock(parcel.id))
  label(@Parent() _parcel: Parcel): Promise<string> {
    return confirmedLock();
  }
}

@WebSocketGateway({ path: '/socket' })
export class Gateway {
  @SubscribeMessage('pay')
  @DistributedLock(orderLock)
  async pay(@MessageBody() _id: string): Promise<WsResponse<string>> {
    return { event: 'paid', data: await confirmedLock() };
  }
}

@Resolver()
export class GraphqlHandlers {
  @DistributedLock(orderLock)
  @Query(() => String)
  lockAbove(@Args('id') _id: string): Promise<string> {
    return confirmedLock();
  }

  @Query(() => String)
  @DistributedLock(orderLock)
  lockBelow(@Args('id') _id: string): Promise<string> {
    return confirmedLock();
  }
}

@Controller()
export class MessageHandlers {
  @DistributedLock(orderLock)
  @MessagePattern('lockAbove')
  lockAbove(@Payload() _id: string): Promise<string> {
    return confirmedLock();
  }

  @MessagePattern('lockBelow')
  @DistributedLock(orderLock)
  lockBelow(@Payload() _id: string): Promise<string> {
    return confirmedLock();
  }

  @EventPattern('paid')
  @DistributedLock(orderLock)
  paid(@Payload() _id: string): Promise<string> {
    return confirmedLock();
  }
}

@Injectable()
export class EventListeners {
  @DistributedLock(orderLock)
  @OnEvent('paid')
  lockAbove(_id: string): Promise<string> {
    return confirmedLock();
  }

  @OnEvent('shipped')
  @DistributedLock(orderLock)
  lockBelow(_id: string): Promise<string> {
    return confirmedLock();
  }
}
