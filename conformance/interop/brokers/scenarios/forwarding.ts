import amqplib from "amqplib";
import { createBroker } from "linkwire/broker";
import { Arrivals } from "../../../../test/support/arrivals.js";
import type { Scenario } from "../description.js";
import { numbered } from "../steps.js";

/** More than a forward has in flight. */
const COUNT = 300;

export const forwarding: Scenario[] = [
  {
    name: "Linkwire's broker forwards amqplib's messages to a queue there, and fetches them back",
    async run(t, { broker: { url }, queue }) {
      const far = await queue();
      await using broker = await createBroker({
        port: 0,
        queues: [{ name: "out" }, { name: "back" }],
        bindings: [{ exchange: "amq.topic", queue: "out", routingKey: "#" }],
        forwards: [
          { queue: "out", to: far, url },
          { queue: "back", from: far, url },
        ],
      });
      const client = await amqplib.connect(broker.url);
      const channel = await client.createChannel();
      const arrived = new Arrivals();
      await channel.consume("back", (message) => arrived.add(message), { noAck: true });
      const properties = { messageId: "m", replyTo: "answers", timestamp: 1_700_000_000, type: "t", deliveryMode: 2 };
      for (const n of numbered(COUNT)) {
        channel.publish("amq.topic", "a.b", Buffer.from(String(n)), { ...properties, headers: { n } });
      }
      await arrived.until((all) => all.length === COUNT);
      await client.close();
      t.strictSame(
        arrived.all.map(({ content }) => Number(content)),
        numbered(COUNT),
      );
      t.has(arrived.all[7].properties, { ...properties, headers: { n: 7 } });
    },
  },
];
