// Publishes orders: `node shop.js URL [COUNT]`. Every third is European, and every fiftieth cannot be billed.
import { type MessageInit, connect } from "linkwire";

export interface Order {
  id: number;
  cents: number;
}

const [url = "amqp://localhost", count = "300"] = process.argv.slice(2);

function* orders(): Generator<MessageInit<Order>> {
  for (let id = 1; id <= Number(count); id++) {
    const region = id % 3 === 0 ? "eu" : "us";
    yield {
      messageId: `order-${id}`,
      applicationProperties: { region },
      body: { id, cents: id % 50 === 0 ? -1 : 999 },
    };
  }
}

await using connection = await connect(url);
const topic = await connection.openSender<Order>({ topic: "orders" });
await topic.sendAll(orders());
console.log(`published ${count} orders`);
