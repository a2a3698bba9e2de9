// A broker outgrows its folder, and its user takes everything to PostgreSQL.
import t from "tap";
import { ALL, basic, clientOf } from "../broker/http-client.js";
import { scratchFolder, startBroker } from "../broker/start.js";
import { contentsOf, put } from "../broker/transactions/steps.js";
import { run } from "../cli/command.js";
import { connectTo, watchdog } from "../support/scenario.js";
import { channelTo, storeIn } from "./members.js";
import { startDatabase } from "./store-setup.js";

const ADMIN = { username: "admin", password: "a", containerId: "office" };
const AUDIT = { topic: "orders", subscription: "audit" };
const PROPERTIES = { deliveryMode: 2, contentType: "text/plain", headers: { tenant: "acme" } };

const postgres = await startDatabase(t);

async function start(t, options) {
  const broker = await startBroker(t, { http: { port: 0 }, ...options });
  return {
    broker,
    api: clientOf(broker, basic("admin", "a")),
    admin: await connectTo(t, broker.url, ADMIN),
    channel: await channelTo(t, { url: broker.url.replace("//", "//admin:a@") }),
  };
}

t.test("a broker on PostgreSQL serves all that one had in its folder", async (t) => {
  const folder = scratchFolder();
  let definitions;
  await t.test("in the folder", async (t) => {
    const users = [{ name: "admin", password: "a", roles: ["administrator"] }];
    const { api, admin, channel } = await start(t, { store: folder, users });
    for (const [path, body] of Object.entries({
      "users/clerk": { password: "c", tags: "" },
      "permissions/%2F/clerk": { ...ALL, read: "^left$" },
      "policies/%2F/short": { pattern: "^right$", definition: { "max-length": 2 } },
    })) {
      t.equal((await api(`PUT /api/${path}`, body)).status, 201);
    }
    await channel.assertExchange("copies", "fanout");
    for (const queue of ["left", "right"]) {
      await channel.assertQueue(queue);
      await channel.bindQueue(queue, "copies", "");
    }
    channel.publish("copies", "", Buffer.from("over 0-9-1"), PROPERTIES);
    await channel.waitForConfirms();
    await put(admin, { exchange: "copies" }, ["over 1.0"]);
    await (await admin.openReceiver(AUDIT)).close();
    await put(admin, { topic: "orders" }, ["before"]);
    definitions = (await api("GET /api/definitions")).body;
  });

  const store = storeIn(postgres);
  t.match(await run(t, ["copy-store", folder, store]), { code: 0, stderr: '"queues":3,"messages":5' });

  const warnings = [];
  const logger = { ...watchdog(t), warn: (details, message) => warnings.push(JSON.stringify([message, details])) };
  const { broker, api, admin, channel } = await start(t, { store, logger });
  t.match(warnings, [/does not replicate synchronously/, /can lose confirmed messages.*fsync = off/]);
  const unordered = (value) => (Array.isArray(value) ? value.map((each) => JSON.stringify(each)).sort() : value);
  const copied = (await api("GET /api/definitions")).body;
  for (const kind of ["vhosts", "users", "permissions", "policies", "exchanges", "queues", "bindings"]) {
    t.ok(copied[kind].length > 0);
    t.strictSame(unordered(copied[kind]), unordered(definitions[kind]), kind);
  }

  const { content, properties } = await channel.get("left", { noAck: true });
  t.equal(content.toString(), "over 0-9-1");
  t.hasStrict(properties, PROPERTIES);
  await put(admin, { exchange: "copies" }, ["new"]);
  await put(admin, { topic: "orders" }, ["after"]);
  const clerk = await connectTo(t, broker.url, { username: "clerk", password: "c" });
  t.strictSame(await contentsOf(clerk, "left"), ["over 1.0", "new"]);
  await t.rejects(clerk.openReceiver("right"), { condition: "amqp:unauthorized-access" });
  t.strictSame(await contentsOf(admin, "right"), ["over 1.0", "new"], "the policy has dropped the oldest");
  t.strictSame(await contentsOf(admin, AUDIT), ["before", "after"]);
});
