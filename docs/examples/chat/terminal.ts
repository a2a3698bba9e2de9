// A user in a terminal, with amqplib and AMQP 0-9-1.
import { createInterface } from "node:readline";
import amqplib from "amqplib";
import { interestsOf, routeOf } from "./chat.js";

const [url = "amqp://localhost", user = "bob", room = "kitchen"] = process.argv.slice(2);
const connection = await amqplib.connect(url);
const channel = await connection.createChannel();

// The queue goes when its user does, and its bindings with it.
const { queue } = await channel.assertQueue(`user.${user}`, { durable: false, autoDelete: true });
for (const { exchange, routingKey } of interestsOf(user, room)) await channel.bindQueue(queue, exchange, routingKey);
// A terminal would obey control characters.
const show = (text: string): void => console.log(text.replace(/\p{Cc}/gu, " "));
await channel.consume(queue, (message) => message && show(message.content.toString()), { noAck: true });
show(`${user} is in the ${room}`);

for await (const line of createInterface(process.stdin)) {
  const { exchange, routingKey } = routeOf(line, room);
  channel.publish(exchange, routingKey, Buffer.from(`${user}: ${line}`));
}
await channel.close();
await connection.close();
