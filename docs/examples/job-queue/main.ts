// A durable job queue, as it would be written for RabbitMQ. One worker dies in mid-job, and another does that job.
import { fork } from "node:child_process";
import { once } from "node:events";
import amqplib from "amqplib";
import { createBroker } from "linkwire/broker";

await using broker = await createBroker({ port: 0, store: process.argv[2] ?? "memory" });
const connection = await amqplib.connect(broker.url);
const channel = await connection.createConfirmChannel();

// Producers know only the exchange, so an audit queue can be bound to it later. The two may share a name.
await channel.assertExchange("jobs", "fanout", { durable: true });
await channel.assertQueue("jobs", { durable: true });
await channel.bindQueue("jobs", "jobs", "");

for (const image of ["harbour.jpg", "glacier.jpg", "orchard.jpg", "meadow.jpg"]) {
  channel.publish("jobs", "", Buffer.from(image), { persistent: true });
}
await channel.waitForConfirms();

for (const args of [
  ["--die-on", "glacier.jpg"],
  ["--stop-after", "meadow.jpg"],
]) {
  const worker = fork(new URL("worker.js", import.meta.url), ["--url", broker.url, ...args]);
  await once(worker, "exit");
  console.log(`the worker ${worker.signalCode === null ? "stopped" : "was killed"}`);
}
console.log(`${(await channel.checkQueue("jobs")).messageCount} jobs are left`);
await connection.close();
