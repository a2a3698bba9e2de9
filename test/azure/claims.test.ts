import { execFile } from "node:child_process";
import { setImmediate as turn } from "node:timers/promises";
import { inspect, promisify } from "node:util";
import { install } from "@sinonjs/fake-timers";
import t from "tap";
import { connect } from "../../src/index.js";
import { Arrivals } from "../support/arrivals.js";
import { KEY, ORDERS_KEY, sign, startServiceBus } from "./stand-in.js";

const MINUTE = 60_000;
let clock;

/** A client and a stand-in, both on a clock that only `pass` moves. */
async function start(t, { textFor = (bus) => bus.connectionString, credential = undefined, ...options } = {}) {
  const bus = await startServiceBus(t);
  const logs = new Arrivals();
  const log = (details, message) => logs.add({ ...details, message });
  clock = install({
    toFake: ["setTimeout", "clearTimeout", "Date"],
    shouldClearNativeTimers: true,
    now: 1_800_000_000_000,
  });
  const connection = await connect(credential ? bus.endpoint : textFor(bus), {
    azureCredential: credential && (() => credential(bus)),
    idleTimeoutMs: 0,
    reconnect: { minDelayMs: 0 },
    logger: { debug: log, info: log, warn: log, error: log },
    ...options,
  });
  const logged = (message) => logs.take((entry) => entry.message === message);
  const stop = async () => {
    await connection.close();
    await bus.close();
    clock.uninstall();
  };
  return { bus, connection, logs, logged, [Symbol.asyncDispose]: stop };
}

async function pass(ms) {
  await turn();
  clock.tick(ms);
  await turn();
}

/** Lets back-offs of no length run out until the promise settles. */
async function soon(promise) {
  let settled = false;
  const result = promise.finally(() => (settled = true));
  result.catch(() => {});
  while (!settled) await pass(0);
  return result;
}

const steps = (bus, number) =>
  bus.events.all
    .filter(({ connection, path }) => connection === number && path !== "$cbs")
    .map(({ kind, path }) => `${kind} ${path ?? ""}`.trim());

t.test("a connection with no link has a token in time", async (t) => {
  await using world = await start(t);
  t.match(world.bus.all("put"), [{ audience: `sb://127.0.0.1:${world.bus.port}/`, status: 202 }]);
  await pass(21_000);
  await world.connection.openSender("orders");
  t.same(steps(world.bus, 1), ["put", "put orders", "attach orders"]);
});

t.test("after a cut, tokens are put again before any link re-attaches", async (t) => {
  await using world = await start(t);
  const { bus, connection } = world;
  const sender = await connection.openSender("orders");
  const receiver = await connection.openReceiver("orders");
  await (await connection.openSession()).openSender("jobs");
  bus.cut();
  await soon(sender.send({ body: "again" }));
  t.equal((await receiver.receive()).message.body, "again");
  await bus.events.until(() => steps(bus, 2).includes("attach jobs"));
  const of = (path) => steps(bus, 2).filter((step) => step.endsWith(path));
  t.same(of("orders"), ["put orders", "attach orders", "attach orders"]);
  t.same(of("jobs"), ["put jobs", "attach jobs"]);
  t.same(bus.all("refuse"), []);
});

t.test("a cut while a token is on its way only delays the link", async (t) => {
  await using world = await start(t);
  world.bus.answers.push("silence");
  const opening = world.connection.openSender("orders");
  await world.bus.next("put", "orders");
  world.bus.cut();
  await soon(opening);
  t.same(steps(world.bus, 2), ["put", "put orders", "attach orders"]);
});

t.test("a link that gives up while its token is on its way never attaches", async (t) => {
  await using world = await start(t);
  const abort = new AbortController();
  const opening = world.connection.openSender("orders", { signal: abort.signal });
  abort.abort();
  await t.rejects(opening, { code: "aborted" });
  await world.bus.next("put", "orders");
  await world.connection.openSender("jobs");
  t.same(steps(world.bus, 1), ["put", "put orders", "put jobs", "attach jobs"]);
});

t.test("a token is renewed for as long as a link needs it", async (t) => {
  await using world = await start(t);
  const { bus, connection, logs } = world;
  const renewals = () => logs.all.filter(({ audience }) => audience?.endsWith("orders")).length - 2;
  const receiver = await connection.openReceiver("orders");
  const sender = await connection.openSender("orders");
  await receiver.close();
  for (let round = 1; round <= 4; round++) {
    await pass(45 * MINUTE);
    await logs.until(() => renewals() === round);
  }
  await sender.send({ body: "three hours on" });
  await sender.close();
  await pass(120 * MINUTE);
  await connection.openSender("jobs");
  t.equal(renewals(), 4);
  t.same(bus.all("expire"), []);
});

t.test("a renewal that fails is tried again, and no secret is logged", async (t) => {
  await using world = await start(t);
  const { bus, connection, logs, logged } = world;
  const sender = await connection.openSender("orders");
  bus.answers.push(503, "silence");
  await pass(45 * MINUTE);
  t.match(await logged("could not renew a token"), { err: { condition: "com.microsoft:server-busy" } });
  await pass(1000);
  await bus.events.take(({ status }) => status === "silence");
  await pass(30_000);
  t.match(await logged("could not renew a token"), { err: { code: "timeout" } });
  await pass(2000);
  await bus.events.until(() => bus.all("put").length === 5);
  await pass(30 * MINUTE);
  await sender.send({ body: 1 });
  t.same(bus.all("expire"), []);
  t.notMatch(inspect([logs.all, connection], { depth: 10 }), new RegExp(`${KEY.slice(0, 12)}|sig=`));
});

t.test("the links to $cbs come back after the service has detached them", async (t) => {
  await using world = await start(t);
  const { bus, connection } = world;
  const sender = await connection.openSender("orders");
  bus.detach("$cbs");
  await sender.send({ body: 1 });
  await connection.openSender("jobs");
  t.equal(bus.all("attach").filter(({ path }) => path === "$cbs").length, 4);
});

t.test("a renewal that is refused ends the links that need it, and no others", async (t) => {
  await using world = await start(t);
  const { bus, connection } = world;
  const orders = await connection.openSender("orders");
  await pass(10 * MINUTE);
  const jobs = await connection.openSender("jobs");
  bus.answers.push(401);
  await pass(35 * MINUTE);
  t.match(await orders.closed, { code: "authentication-failed", retryable: false });
  await pass(5 * MINUTE);
  await jobs.send({ body: 1 });
  t.equal(bus.all("put").filter(({ path }) => path === "orders").length, 2);
});

for (const condition of ["amqp:unauthorized-access", "com.microsoft:auth-failed", "amqp:link:detach-forced"]) {
  t.test(`a link whose token ran out, with ${condition}, comes back with a new one`, async (t) => {
    let down = false;
    await using world = await start(t, {
      credential: (bus) => (down ? Promise.reject(new Error("down")) : bus.issue()),
    });
    const { bus, connection, logged } = world;
    bus.expiryCondition = condition;
    const sender = await connection.openSender("orders");
    down = true;
    await pass(60 * MINUTE);
    t.match(await logged("re-attaching"), { err: { condition } });
    t.match(await soon(logged("re-attaching")), { err: { message: "azureCredential gave no token: down" } });
    down = false;
    await soon(sender.send({ body: 1 }));
    t.equal(bus.queues.get("orders").ready.length, 1);
  });
}

t.test("a connection that is closed over its tokens comes back with new ones", async (t) => {
  await using world = await start(t);
  const sender = await world.connection.openSender("orders");
  world.bus.closeConnections({ condition: "amqp:unauthorized-access", description: "ExpiredToken" });
  await world.logged("reconnecting");
  await soon(sender.send({ body: 1 }));
  t.same(steps(world.bus, 2), ["put", "put orders", "attach orders"]);
});

t.test("a given signature ends its links when it expires", async (t) => {
  const textFor = (bus) => `${bus.endpoint};SharedAccessSignature=${sign("sb://127.0.0.1/", Date.now() + MINUTE)}`;
  await using world = await start(t, { textFor });
  const receiver = await world.connection.openReceiver("orders");
  await pass(MINUTE);
  await t.rejects(soon(receiver.receive()), { code: "authentication-failed", message: /401: "ExpiredToken"/ });
});

t.test("an expiry beyond the range of timers is waited for", async (t) => {
  let asked = 0;
  await using world = await start(t, { credential: (bus) => (asked++, bus.issue(400 * 24 * 60 * MINUTE)) });
  const sender = await world.connection.openSender("orders");
  await pass(20 * 24 * 60 * MINUTE);
  await sender.send({ body: 1 });
  t.same([asked, world.bus.all("put").length], [1, 2]);
});

t.test("a refused token is a clear error that is not retried", async (t) => {
  const bus = await startServiceBus(t);
  const limited = `${bus.endpoint};SharedAccessKeyName=Orders;SharedAccessKey=${ORDERS_KEY}`;
  const refused = { code: "authentication-failed", condition: "amqp:unauthorized-access", retryable: false };
  await t.rejects(connect(limited, { reconnect: { initial: true } }), {
    ...refused,
    message: /refused the token for "sb:.*" with status 401: "InvalidSignature"\. If the key .* EntityPath/,
  });
  t.equal(bus.all("put").length, 1);
  await t.rejects(connect(`${bus.connectionString};EntityPath=missing`), { code: "connection-failed", message: /404/ });

  await using connection = await connect(`${limited};EntityPath=orders`);
  await t.rejects(connection.openSender("jobs"), refused);
  await t.rejects(connection.openReceiver("orders/missing"), { code: "link-refused", condition: "amqp:not-found" });
  await connection.openSender("orders");
  bus.answers.push(401);
  bus.cut();
  t.match(await connection.closed, refused);
});

t.test("a busy service is tried again, and a silent one runs into the handshake's limit", async (t) => {
  const bus = await startServiceBus(t);
  bus.answers.push(503, 500);
  await using connection = await connect(bus.connectionString, { reconnect: { initial: true, minDelayMs: 0 } });
  t.equal(connection.state, "connected");
  t.same(
    bus.all("put").map(({ status }) => status),
    [503, 500, 202],
  );
  bus.answers.push("silence");
  await t.rejects(connect(bus.connectionString, { handshakeTimeoutMs: 50 }), { code: "timeout" });
});

t.test("an Entra ID credential is asked once for all links", async (t) => {
  const bus = await startServiceBus(t);
  const azureCredential = {
    scopes: [],
    async getToken(scope) {
      this.scopes.push(scope);
      return bus.issue();
    },
  };
  await using connection = await connect(`amqp://127.0.0.1:${bus.port}`, { azureCredential });
  await Promise.all([connection.openSender("orders"), connection.openReceiver("jobs")]);
  t.same(azureCredential.scopes, ["https://servicebus.azure.net//.default"]);
  t.same(
    bus.all("put").map(({ audience, type, status }) => [audience, type, status]),
    ["", "orders", "jobs"].map((path) => [`sb://127.0.0.1/${path}`, "jwt", 202]),
  );
  for (const [answer, message] of [
    [null, /returned null/],
    [{ token: "t", expiresOnTimestamp: Date.now() / 1000 + 3600 }, /milliseconds since 1970, is in the past/],
  ]) {
    await t.rejects(connect(bus.endpoint, { azureCredential: () => answer }), { code: "connection-failed", message });
  }
  const abort = new AbortController();
  const azureCredentialThatHangs = () => new Promise(() => abort.abort());
  await t.rejects(connect(bus.endpoint, { azureCredential: azureCredentialThatHangs, signal: abort.signal }), {
    code: "aborted",
  });
});

t.test("a handler can open a link while its connection closes, because $cbs goes last", async (t) => {
  const bus = await startServiceBus(t);
  const connection = await connect(bus.connectionString);
  await (await connection.openSender("orders")).send({ body: 1 });
  await (
    await connection.openReceiver("orders")
  ).consume(async () => {
    void connection.close();
    await turn();
    await (await connection.openSender("jobs")).send({ body: 2 });
  });
  t.equal(await connection.closed, undefined);
  t.equal(bus.queues.get("jobs").ready.length, 1);
  t.same(
    bus
      .all("detach")
      .map(({ path }) => path)
      .sort(),
    ["jobs", "orders", "orders"],
  );
});

t.test("a closed client exits unaided, with a renewal due and a request unanswered", async (t) => {
  const bus = await startServiceBus(t);
  bus.answers.push(undefined, undefined, "silence");
  const program = `
    import { connect } from ${JSON.stringify(new URL("../../src/index.js", import.meta.url).href)};
    const connection = await connect(process.argv[1]);
    const sender = await connection.openSender("orders");
    connection.openSender("jobs").catch((error) => console.log(error.code));
    for (let i = 0; i < 5; i++) await sender.send({ body: i });
    await connection.close();
    await new Promise(setImmediate);
    console.log(process.getActiveResourcesInfo().includes("Timeout"));`;
  const args = ["--input-type=module", "--eval", program, bus.connectionString];
  t.equal((await promisify(execFile)(process.execPath, args)).stdout, "closed\nfalse\n");
});
