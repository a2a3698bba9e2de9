// What becomes of receivers when their user may no longer read. The tests of a cluster run this too.
import { randomUUID } from "node:crypto";
import amqplib from "amqplib";
import { connectTo, nextStatus, proxyTo } from "../support/scenario.js";
import { ALL, basic, clientOf } from "./http-client.js";
import { startBroker } from "./start.js";
import { contentsOf, put } from "./transactions/steps.js";

const FORBIDDEN = { condition: "amqp:unauthorized-access" };
const AUDIT = { topic: "orders", subscription: "audit" };
const users = [
  { name: "admin", password: "a", roles: ["administrator"] },
  { name: "clerk", password: "c" },
];

async function setUp(t) {
  const broker = await startBroker(t, { http: { port: 0 }, users, queues: [{ name: "open" }, { name: "secret" }] });
  const proxy = await proxyTo(t, broker.url);
  const clerk = await connectTo(t, proxy.url, { username: "clerk", password: "c", containerId: randomUUID() });
  const allow = (read) => clientOf(broker, basic("admin", "a"))("PUT /api/permissions/%2F/clerk", { ...ALL, read });
  return { broker, proxy, clerk, allow };
}

export function testNarrowing(t) {
  t.test("a narrower right to read detaches the receivers that needed it, and loses nothing", async (t) => {
    const { broker, clerk, allow } = await setUp(t);
    const [open, secret, audit] = await Promise.all(["open", "secret", AUDIT].map((from) => clerk.openReceiver(from)));
    const temporary = await clerk.openReceiver({ temporary: true });
    await put(broker, "secret", ["unsettled"]);
    await secret.receive();
    await allow("^open$");
    for (const to of ["open", "secret", { topic: "orders" }, temporary.address]) await put(broker, to, ["after"]);
    for (const receiver of [secret, audit]) await t.rejects(receiver.receive(), FORBIDDEN);
    for (const receiver of [open, temporary]) t.equal((await receiver.receive()).message.body, "after");
    await allow(".*");
    t.strictSame(await contentsOf(clerk, "secret"), ["unsettled", "after"]);
    t.strictSame(await contentsOf(clerk, AUDIT), ["after"]);
  });

  t.test("it cancels a 0-9-1 consumer", async (t) => {
    const { broker, allow } = await setUp(t);
    const connection = await amqplib.connect(broker.url.replace("//", "//clerk:c@"));
    const channel = await connection.createChannel();
    const first = {};
    for (const queue of ["open", "secret"]) {
      let take;
      first[queue] = new Promise((resolve) => (take = resolve));
      await channel.consume(queue, take);
    }
    await allow("^open$");
    for (const queue of ["open", "secret"]) await put(broker, queue, ["after"]);
    t.strictSame([await first.secret, (await first.open).content.toString()], [null, "after"]);
    await connection.close();
  });

  t.test("a link that was suspended meanwhile gets nothing once it resumes", async (t) => {
    const { broker, proxy, clerk, allow } = await setUp(t);
    const secret = await clerk.openReceiver("secret", { guarantee: "exactly-once" });
    const away = nextStatus(clerk, "reconnecting");
    proxy.refusing = true;
    proxy.cut();
    await away;
    await allow("^open$");
    await put(broker, "secret", ["after"]);
    proxy.refusing = false;
    await t.rejects(secret.receive(), FORBIDDEN);
  });
}
