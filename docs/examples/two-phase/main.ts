// Records each order in PostgreSQL and announces it on a queue, both or neither.
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { connect } from "linkwire";
import pg from "pg";
import { type Resources, recover, together } from "./together.js";

const { values, positionals } = parseArgs({ options: { pause: { type: "boolean" } }, allowPositionals: true });
const [brokerUrl, databaseUrl, ...orders] = positionals;
if (brokerUrl === undefined || databaseUrl === undefined) {
  console.error("Usage: node main.js [--pause] BROKER_URL DATABASE_URL [ORDER...]");
  process.exit(2);
}

const keyboard = values.pause ? createInterface({ input: process.stdin }) : undefined;
const enters = keyboard?.[Symbol.asyncIterator]();

async function onStep(step: string): Promise<void> {
  console.log(step);
  await enters?.next();
}

await using broker = await connect(brokerUrl);
const announcements = await broker.openSender({ queue: "orders" });
const database = new pg.Client(databaseUrl);
await database.connect();
const resources: Resources = { broker, database, name: "shop", onStep };

async function place(order: string): Promise<void> {
  try {
    await together(resources, async (transaction) => {
      await announcements.send({ body: order }, { transaction });
      await onStep("message sent");
      await database.query("INSERT INTO orders VALUES ($1)", [order]);
      await onStep("row inserted");
    });
  } catch (error) {
    console.error(`${order}: ${String(error)}`);
    process.exitCode = 1;
    await recover(resources);
  }
}

try {
  await recover(resources);
  await database.query("CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY)");
  for (const order of orders) {
    await onStep(`next: ${order}`);
    await place(order);
  }
} finally {
  keyboard?.close();
  await database.end();
}
