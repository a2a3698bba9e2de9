// Bills European orders: `node worker.js URL`. Start as many as you like, and they share the work.
import { setTimeout as sleep } from "node:timers/promises";
import { type Delivery, connect } from "linkwire";
import type { Order } from "./shop.js";

const [url = "amqp://localhost"] = process.argv.slice(2);

await using connection = await connect(url);
const invoices = await connection.openSender({ queue: "invoices" });
const orders = await connection.openReceiver<Order>(
  { topic: "orders", subscription: "billing", shared: true },
  { selector: "region = 'eu'" },
);

async function bill(delivery: Delivery<Order>): Promise<void> {
  const { id, cents } = delivery.message.body;
  await sleep(100); // The real work goes here.
  if (cents < 0) throw new Error("the total is negative");
  // Together or not at all, so that an order that comes again is not billed twice.
  await connection.transaction(async (transaction) => {
    await invoices.send({ body: { id, cents } }, { transaction });
    await delivery.accept({ transaction });
  });
  console.log(`billed order ${id}`);
}

async function reportStatus(): Promise<void> {
  for await (const { state } of connection.status()) console.log(state);
}

// Closing lets the running handlers finish, and gives the other orders back.
for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => void connection.close());
void reportStatus();
console.log("ready");

await orders.consume(bill, {
  concurrency: 20,
  retry: { attempts: 3, delayMs: 100 },
  onError: (error, { message }) => {
    console.log(`failed order ${message.body.id}, attempt ${message.deliveryCount + 1}: ${String(error)}`);
  },
});
