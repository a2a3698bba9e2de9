// Uses a broker's queues, topics, selectors and subscriptions with rhea, and prints what it receives.
import { on, once } from "node:events";
import rhea from "rhea";

const [address, username, password] = process.argv.slice(2);
const [host, port] = address.split(":");
const filter = rhea.filter.selector("n > 2");
const topic = (address) => ({ address, capabilities: ["topic"] });
const subscription = { name: "audit", source: { ...topic("orders"), filter, durable: 2, expiry_policy: "never" } };

const connect = () =>
  rhea.create_container({ id: "rhea" }).connect({ host, port: Number(port), username, password, reconnect: false });

async function send(connection, target) {
  const sender = connection.open_sender({ target });
  await once(sender, "sendable");
  for (let n = 1; n <= 4; n++) {
    sender.send({ body: String(n), application_properties: { n }, durable: true });
    await once(sender, "accepted");
  }
}

/** Resolves once it is attached, with the function that prints what it gets. */
async function receive(connection, options) {
  const receiver = connection.open_receiver(options);
  const messages = on(receiver, "message");
  await once(receiver, "receiver_open");
  return async (step, count) => {
    const bodies = [];
    for await (const [{ message }] of messages) if (bodies.push(message.body) === count) break;
    console.log(`${step}:`, ...bodies);
  };
}

async function close(connection) {
  connection.close();
  await once(connection, "connection_close");
}

let connection = connect();
await send(connection, { address: "jobs" });
await (
  await receive(connection, { source: { address: "jobs", filter } })
)("selector", 2);
await (
  await receive(connection, { source: { address: "jobs" } })
)("queue", 2);

const everything = await receive(connection, { source: topic("news") });
const chosen = await receive(connection, { source: { ...topic("news"), filter } });
await send(connection, topic("news"));
await everything("topic", 4);
await chosen("topic with selector", 2);

await receive(connection, subscription);
await close(connection);
connection = connect();
await send(connection, topic("orders"));
await (
  await receive(connection, subscription)
)("subscription", 2);
await close(connection);
