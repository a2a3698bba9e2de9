import t from "tap";
import { connect } from "../../src/index.js";
import { startServiceBus } from "./stand-in.js";

async function start(t, bodies = []) {
  const bus = await startServiceBus(t);
  const connection = await connect(bus.connectionString, { reconnect: { minDelayMs: 0 } });
  t.teardown(() => connection.close());
  const sender = await connection.openSender({ queue: "orders" });
  await sender.sendAll(bodies.map((body) => ({ body })));
  return { bus, connection, sender, queue: bus.queues.get("orders") };
}

t.test("a connection string implies the dialect, whatever the host", async (t) => {
  const { bus, connection } = await start(t);
  t.equal(connection.dialect, "azure-service-bus");
  await (await connection.openSender({ topic: "events" })).send({ body: "news" });
  for (const subscription of ["audit", "mail"]) {
    const receiver = await connection.openReceiver({ topic: "events", subscription });
    t.equal((await receiver.receive()).message.body, "news");
    t.equal(bus.all("put").at(-1).audience, `sb://127.0.0.1:${bus.port}/events/Subscriptions/${subscription}`);
  }
  await t.rejects(connection.openReceiver({ topic: "events" }), { code: "unsupported" });
});

t.test("receivers peek and lock, unless they receive at most once", async (t) => {
  const { connection } = await start(t);
  const modesOf = async (address, options?) => {
    const { sndSettleMode, rcvSettleMode } = (await connection.openReceiver(address, options)).terms;
    return [sndSettleMode, rcvSettleMode];
  };
  t.same(await modesOf("jobs"), ["unsettled", "second"]);
  t.same(await modesOf({ queue: "jobs" }), ["unsettled", "second"]);
  t.same(await modesOf("jobs", { rcvSettleMode: "first" }), ["unsettled", "first"]);
  t.same(await modesOf("jobs", { guarantee: "at-most-once" }), ["settled", "first"]);
  await t.rejects(modesOf("jobs", { guarantee: "exactly-once" }), { code: "unsupported" });
});

t.test("each outcome has taken effect when its promise resolves", async (t) => {
  const { connection, queue } = await start(t, ["a", "b"]);
  const receiver = await connection.openReceiver("orders", { credit: 1 });
  const seen = [];
  for (const settle of [
    (delivery) => delivery.release(),
    (delivery) => delivery.modify({ deliveryFailed: true }),
    (delivery) => delivery.modify({ undeliverableHere: true }),
    (delivery) => delivery.accept(),
  ]) {
    const delivery = await receiver.receive();
    seen.push(`${delivery.message.body}${delivery.message.deliveryCount}`);
    await settle(delivery);
  }
  t.same(seen, ["a0", "a0", "a1", "b0"]);
  t.same([queue.ready.length, queue.locked.size, queue.deferred.length], [0, 0, 1]);
});

t.test("a rejection dead-letters the message with its reason", async (t) => {
  const { connection } = await start(t, [1, 2, 3, 4, "unparsable"]);
  const parse = (body) => (typeof body === "number" ? body : JSON.parse(body));
  const receiver = await connection.openReceiver("orders", { parse, credit: 1 });
  const dead = await connection.openReceiver("orders/$DeadLetterQueue");
  const reasonOf = async () => (await dead.receive()).message.applicationProperties ?? {};
  for (const [error, expected] of [
    [undefined, {}],
    [
      { condition: "shop:sold-out", description: "none left", info: { sku: 7 } },
      { DeadLetterReason: "shop:sold-out", DeadLetterErrorDescription: "none left", sku: 7 },
    ],
    [{ condition: "com.microsoft:dead-letter", info: { DeadLetterReason: "mine" } }, { DeadLetterReason: "mine" }],
    ["x".repeat(5000), { DeadLetterReason: "amqp:internal-error", DeadLetterErrorDescription: "x".repeat(4096) }],
  ]) {
    await (await receiver.receive()).reject(error);
    t.same(await reasonOf(), expected);
  }
  t.match(await reasonOf(), { DeadLetterErrorDescription: /JSON/ });
});

t.test("an outcome that comes after the lock ran out fails with the service's condition", async (t) => {
  const { connection, queue } = await start(t, ["slow"]);
  const receiver = await connection.openReceiver("orders", { credit: 1 });
  for (const outcome of ["accept", "reject", "release", "modify"]) {
    const delivery = await receiver.receive();
    queue.expireLocks();
    await t.rejects(delivery[outcome](), { code: "delivery-lost", condition: "com.microsoft:message-lock-lost" });
  }
  t.equal((await receiver.receive()).message.deliveryCount, 4);
});

t.test("a link comes back after the service's passing conditions, and after no other", async (t) => {
  const { bus, sender } = await start(t);
  await bus.next("attach", "orders");
  for (const name of ["server-busy", "timeout", "operation-cancelled"]) {
    bus.detach("orders", { condition: `com.microsoft:${name}` });
    await bus.next("attach", "orders");
    await sender.send({ body: name });
  }
  bus.detach("orders", { condition: "com.microsoft:entity-disabled" });
  t.match(await sender.closed, { condition: "com.microsoft:entity-disabled", retryable: false });
});
