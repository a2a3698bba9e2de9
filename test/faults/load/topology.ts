// The queues that the load uses, and what its messages look like.
import amqplib from "amqplib";

/** Declared in this order, neighbours start with different owners. */
export const QUEUES = ["inbox", "left", "right", "fan-1", "fan-2", "fan-3", "ordered", "shared", "doomed", "dead"];
/** Each has consumers of both protocols on every node. Those of "doomed" reject, which sends a message on to "dead". */
export const CONSUMED = QUEUES.filter((queue) => queue !== "inbox");
/** One of their consumers is active at a time, so their deliveries have an order. */
export const ORDERED = ["fan-1", "ordered"];
/** Transactions take from the inbox, and put a copy in each of these. */
export const TARGETS = ["left", "right"];
export const ROUTES = ["inbox", "fan", "ordered", "shared", "doomed"];
const FANNED = ["fan-1", "fan-2", "fan-3"];

export const queuesOf = (route) => ({ fan: FANNED, doomed: ["doomed", "dead"] })[route] ?? [route];
export const addressOf = (route) => (route === "fan" ? "/exchanges/fan" : `/queues/${route}`);
/** The database's history finds the id by its brackets. */
export const bodyOf = (id) => Buffer.from(`<<${id}>>`.padEnd(200, "."));
export const idIn = (body) => /^<<(.*)>>/.exec(Buffer.from(body).toString())[1];

export async function declareTopology({ url }) {
  const connection = await amqplib.connect(url);
  const channel = await connection.createChannel();
  await channel.assertExchange("fan", "fanout");
  for (const queue of QUEUES) {
    await channel.assertQueue(queue, {
      arguments: { "x-single-active-consumer": ORDERED.includes(queue) },
      ...(queue === "doomed" && { deadLetterExchange: "", deadLetterRoutingKey: "dead" }),
    });
  }
  for (const queue of FANNED) await channel.bindQueue(queue, "fan", "");
  await connection.close();
}
