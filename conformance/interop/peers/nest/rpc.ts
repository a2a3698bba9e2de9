// A NestJS microservice and its client, over Nest's RabbitMQ transport.
import { Controller, Module } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import {
  ClientProxyFactory,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  RpcException,
  Transport,
} from "@nestjs/microservices";
import { firstValueFrom, from, toArray } from "rxjs";

const events = [];

@Controller()
class Arithmetic {
  @MessagePattern("sum")
  sum(@Payload() numbers, @Ctx() context) {
    context.getChannelRef().ack(context.getMessage());
    if (numbers.length === 0) throw new RpcException("nothing to add");
    return numbers.reduce((sum, n) => sum + n);
  }

  @MessagePattern("events")
  list(@Ctx() context) {
    context.getChannelRef().ack(context.getMessage());
    return from(events);
  }

  @EventPattern("happened")
  note(@Payload() event, @Ctx() context) {
    events.push(event);
    context.getChannelRef().ack(context.getMessage());
  }
}

@Module({ controllers: [Arithmetic] })
class Service {}

const options = { urls: [process.argv[2]], queue: "arithmetic" };
const service = await NestFactory.createMicroservice(Service, {
  transport: Transport.RMQ,
  options: { ...options, noAck: false, prefetchCount: 1 },
  logger: ["error", "warn"],
});
await service.listen();
const client = ClientProxyFactory.create({ transport: Transport.RMQ, options });
const ask = (pattern, data) => firstValueFrom(client.send(pattern, data).pipe(toArray()));

console.log("sums:", ...(await Promise.all([1, 2, 3].map((n) => ask("sum", [n, 10])))).flat());
console.log("error:", (await ask("sum", []).catch((error) => error)).message);
for (const event of ["a", "b"]) await firstValueFrom(client.emit("happened", event), { defaultValue: undefined });
console.log("events:", ...(await ask("events", {})));
await client.close();
await service.close();
