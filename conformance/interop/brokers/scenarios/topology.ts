import { long } from "linkwire";
import type { Scenario } from "../description.js";
import { put, remaining } from "../steps.js";

export const topology: Scenario[] = [
  {
    name: "Declaring, inspecting, purging and deleting a queue",
    needs: "topology",
    async run(t, { connection, name }) {
      const queue = `${name()} /?&;=%é`;
      const settings = { arguments: { "x-max-length": 10 } };
      const info = {
        name: queue,
        durable: true,
        exclusive: false,
        autoDelete: false,
        messageCount: 0,
        consumerCount: 0,
      };
      t.hasStrict(await connection.declareQueue(queue, settings), { ...info, ...settings });
      await put(connection, { queue }, [1, 2, 3]);
      t.equal((await connection.declareQueue(queue, settings)).messageCount, 3, "again is fine");
      await t.rejects(connection.declareQueue(queue), {
        code: "request-failed",
        condition: "amqp:precondition-failed",
      });
      t.equal(await connection.purgeQueue(queue), 3);
      t.hasStrict(await connection.queueInfo(queue), info);
      await connection.deleteQueue(queue);
      await t.resolves(connection.deleteQueue(queue));
      t.equal(await connection.queueInfo(queue), undefined);
      await t.rejects(connection.purgeQueue(queue), { code: "request-failed", condition: "amqp:not-found" });
    },
  },
  {
    name: "Declaring and deleting exchanges and bindings",
    needs: "topology",
    async run(t, { connection, queue, name }) {
      const [front, back] = [`${name()} /?&;=%é`, name()];
      await connection.declareExchange(front, { type: "topic" });
      await connection.declareExchange(back, { type: "headers", internal: true });
      const address = await queue();
      const chained = { exchange: front, toExchange: back, routingKey: "a+b &;=/.#" };
      const bySize = (size) => ({ exchange: back, ...address, arguments: { "x-match": "all", size } });
      for (const binding of [chained, bySize(1), bySize(2)]) await connection.bind(binding);
      const sender = await connection.openSender({ exchange: front, routingKey: "a+b &;=/.c" });
      const routed = async () => {
        await Promise.allSettled([1, 2, 3].map((size) => sender.send({ applicationProperties: { size }, body: size })));
        return remaining(connection, address);
      };
      t.strictSame(await routed(), [1, 2]);
      await connection.unbind({ ...bySize(1), arguments: { size: long(1), "x-match": "all" } });
      t.strictSame(await routed(), [2]);
      await connection.unbind(chained);
      await t.resolves(connection.unbind(chained));
      t.strictSame(await routed(), []);
      await connection.deleteExchange(back);
      await t.rejects(connection.bind(chained), { code: "request-failed", message: /no exchange/ });
    },
  },
];
