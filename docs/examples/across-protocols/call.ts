// amqplib calls an AMQP 1.0 service and gets its reply. Neither knows that the other speaks another protocol.
import amqplib, { type ConsumeMessage } from "amqplib";
import { connect } from "linkwire";
import { createBroker } from "linkwire/broker";

await using broker = await createBroker({ port: 0 });

// The service, over AMQP 1.0.
const STOCK = new Map([["bolt", 120]]);
await using service = await connect(broker.url);
await service.respond({ queue: "stock" }, (request) => ({ body: `${STOCK.get(request.text()) ?? 0} in stock` }));

// The caller, over AMQP 0-9-1, with RabbitMQ's direct reply-to. A reply queue of its own would do as well.
const replyTo = "amq.rabbitmq.reply-to";
const caller = await amqplib.connect(broker.url);
const channel = await caller.createChannel();
const reply = await new Promise<ConsumeMessage | null>((resolve) => {
  void channel.consume(replyTo, resolve, { noAck: true }).then(() => {
    channel.sendToQueue("stock", Buffer.from("bolt"), { replyTo, correlationId: "question-1" });
  });
});
console.log(`${reply?.properties.correlationId}: ${reply?.content.toString()}`);
await caller.close();
