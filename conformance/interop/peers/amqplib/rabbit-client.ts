// amqplib takes the steps of rabbit-clients.test.ts. It has no transactions.
import { once } from "node:events";
import amqplib from "amqplib";

const connection = await amqplib.connect(process.argv[2]);
const channel = await connection.createConfirmChannel();
const text = (value) => Buffer.from(String(value));

/** Starts a consumer, and gives a function that takes its next message. */
async function consume(queue, options = {}) {
  const arrived = [];
  let wake = () => {};
  await channel.consume(queue, (message) => (arrived.push(message), wake()), options);
  return async () => {
    while (arrived.length === 0) await new Promise((resolve) => (wake = resolve));
    return arrived.shift();
  };
}

const { content, properties } = await channel.get("inbox", { noAck: true });
console.log(`from 1.0: ${content} ${properties.correlationId} ${properties.headers.n}`);
channel.sendToQueue("outbox", Buffer.concat(Array(50_000).fill(content)), { ...properties, persistent: true });

await channel.assertExchange("events", "topic");
const { queue: dead } = await channel.assertQueue("", { exclusive: true });
await channel.assertQueue("work", { deadLetterExchange: "", deadLetterRoutingKey: dead });
await channel.bindQueue("work", "events", "eu.*");
const returned = once(channel, "return");
for (const [n, key] of ["eu.a", "us.a", "eu.b"].entries()) {
  channel.publish("events", key, text(n + 1), { mandatory: true, persistent: true });
}
await channel.waitForConfirms();
const [{ fields, content: unrouted }] = await returned;
console.log(`returned: ${unrouted} ${fields.replyCode}`);

await channel.prefetch(1);
const work = await consume("work");
const first = await work();
console.log(`prefetch: ${first.content}, ${(await channel.checkQueue("work")).messageCount} waiting`);
channel.nack(first);
const again = await work();
console.log(`requeued: ${again.content} ${again.fields.redelivered}`);
channel.ack(again);
channel.reject(await work(), false);
const letter = await (await consume(dead, { noAck: true }))();
const [death] = letter.properties.headers["x-death"];
console.log(`dead letter: ${letter.content} ${death.reason} ${death.count}`);

const replies = await consume("amq.rabbitmq.reply-to", { noAck: true });
channel.sendToQueue("work", text("ping"), { replyTo: "amq.rabbitmq.reply-to" });
const request = await work();
channel.sendToQueue(request.properties.replyTo, text("pong"));
channel.ack(request);
console.log(`reply: ${(await replies()).content}`);

await channel.deleteQueue("work");
if ((await work()) === null) console.log("cancelled");

channel.on("error", () => {});
await channel.checkQueue("work").catch((error) => console.log(`error: ${error.code}`));
await connection.close();
