// The limits of a broker's nodes, and of AMQP 0-9-1, at the limit and one past it.
import tap from "tap";
import { RawClient, contentHeader, frame, method, publication } from "../amqp091/raw-client.js";
import { startBroker } from "../broker/start.js";
import { acceptMany, connectTo, failure, mockSession, range } from "../support/scenario.js";
import { OVER_LIMIT, messageOfSize, textOfSize } from "./sizes.js";

const TEN_YEARS_MS = 315_360_000_000;

async function start(t, limits = {}) {
  const broker = await startBroker(t, { limits });
  const connection = await connectTo(t, broker.url);
  await connection.declareQueue("q");
  async function raw(opening?) {
    const client = new RawClient(broker.port);
    t.teardown(() => client.destroy());
    t.match(await client.open(opening), { name: "ConnectionOpenOk" });
    await client.call(1, "ChannelOpen");
    return client;
  }
  const countIn = async (queue) => (await connection.queueInfo(queue)).messageCount;
  return { broker, connection, raw, countIn };
}

/** `attempt` must succeed with the limit, and fail with one more. */
async function tryBothSides(t, limit, attempt, message) {
  await t.resolves(attempt(limit));
  t.match(await failure(attempt(limit + 1)), { message });
}

tap.test("a name or a routing key has 255 bytes, wherever it is given", async (t) => {
  const { connection } = await start(t);
  const exchange = "amq.topic";
  const [sender, relay] = [await connection.openSender({ topic: "news" }), await connection.openSender(null)];
  const attempts = {
    declareQueue: (name) => connection.declareQueue(name),
    declareExchange: (name) => connection.declareExchange(name, { type: "topic" }),
    "a sender's queue": (queue) => connection.openSender({ queue }),
    "a receiver's topic": (topic) => connection.openReceiver({ topic }),
    "a relayed message's queue": (queue) => relay.send({}, { to: { queue } }),
    "a binding's key": (routingKey) => connection.bind({ exchange, queue: "q", routingKey }),
    "a sender's key": async (routingKey) => (await connection.openSender({ exchange, routingKey })).send({}),
    "a receiver's key": (routingKey) => connection.openReceiver({ exchange, routingKey }),
    "an alternate exchange": (name) =>
      connection.declareExchange(`to-${name.at(-1)}`, { type: "topic", arguments: { "alternate-exchange": name } }),
    "a subject": (subject) => sender.send({ subject }),
    "a dead letter's key": (key) =>
      connection.declareQueue(`dying-${key.at(-1)}`, {
        arguments: { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": key },
      }),
    "a dead letter's exchange": (name) =>
      connection.declareQueue(`dead-${name.at(-1)}`, { arguments: { "x-dead-letter-exchange": name } }),
  };
  for (const [what, attempt] of Object.entries(attempts)) {
    await t.test(what, (t) => tryBothSides(t, 255, (bytes) => attempt(textOfSize(bytes)), /255 bytes/));
  }
  const subscribe = (bytes) => {
    const subscription = textOfSize(bytes - "amq.subscription.".length);
    return connection.openReceiver({ topic: "news", subscription, shared: true });
  };
  await tryBothSides(t, 255, subscribe, /255 bytes/);
});

tap.test("the most that a queue's arguments may say", async (t) => {
  const { connection } = await start(t);
  for (const [name, limit] of Object.entries({
    "x-message-ttl": TEN_YEARS_MS,
    "x-expires": TEN_YEARS_MS,
    "x-deduplication-window-ms": TEN_YEARS_MS,
    "x-deduplication-size": 10_000_000,
    "x-max-priority": 255,
  })) {
    const declare = (value) => connection.declareQueue(`${name}-${value}`, { arguments: { [name]: value } });
    await tryBothSides(t, limit, declare, new RegExp(`${name}.*${limit}`));
  }
});

tap.test("a queue remembers x-deduplication-size ids, of 500 characters", async (t) => {
  const { connection, countIn } = await start(t);
  await connection.declareQueue("once", {
    arguments: { "x-deduplication-window-ms": 60_000, "x-deduplication-size": 3 },
  });
  const sender = await connection.openSender({ queue: "once" });
  for (const messageId of ["a", "b", "c", "a"]) await sender.send({ messageId });
  t.equal(await countIn("once"), 3);
  for (const messageId of ["d", "a"]) await sender.send({ messageId });
  t.equal(await countIn("once"), 5);
  for (const idOf of [(length) => "i".repeat(length), (length) => new Uint8Array(length)]) {
    await tryBothSides(t, 500, (length) => sender.send({ messageId: idOf(length) }), /500 characters/);
  }
  t.equal(await countIn("once"), 7);
});

tap.test("1,000 messages wait for the busy owner of their group, and then others wait too", async (t) => {
  for (const waiting of [1000, 1001]) {
    const { broker } = await start(t);
    const sender = await broker.openSender("q");
    const owner = await broker.openReceiver("q", { credit: 1 });
    await sender.sendAll(range(1 + waiting).map((body) => ({ groupId: "busy", body })));
    await sender.send({ body: "free" });
    const first = await owner.receive();
    const other = await broker.openReceiver("q");
    if (waiting > 1000) {
      t.same(await other.receiveBatch({ max: 1, waitMs: 40 }), []);
      await first.accept();
    }
    t.same(await acceptMany(other, 1), ["free"]);
  }
});

tap.test("against the limits of transactions, a message counts as its size and 460 bytes more", async (t) => {
  for (const limits of [{ maxTransactionBytes: 1460 }, { maxPreparedBytes: 1460 }]) {
    const { connection, countIn } = await start(t, limits);
    const sender = await connection.openSender("q");
    async function commit(bytes) {
      await using transaction = await connection.beginTransaction({ globalId: `${bytes}` });
      void sender.send({ durable: false, body: new Uint8Array(bytes - 8) }, { transaction }).catch(() => {});
      await transaction.prepare();
      await transaction.commit();
    }
    await tryBothSides(t, 1000, commit, /1460 bytes/);
    t.equal(await countIn("q"), 1);
  }
});

tap.test("a request to the management node has 128 KiB", async (t) => {
  const mock = await mockSession(t, (await start(t)).broker.url);
  const link = await mock.attach("sender", "/management", { properties: { paired: true } });
  await link.credited();
  function request(bytes) {
    const deliveryId = link.transfer(messageOfSize(bytes).subarray(0, 100_000), { more: true });
    link.continue(messageOfSize(bytes).subarray(100_000));
    return deliveryId;
  }
  t.match((await link.disposition(request(131_072))).state, { error: { description: /to take the reply/ } });
  request(131_073);
  t.match((await link.expect("detach")).error, { description: /limit of 131072 bytes/ });
});

const closes = (name, replyCode, replyText) => ({ name, fields: { replyCode, replyText } });
const nestedTable = (depth) => (depth === 0 ? 1 : { a: nestedTable(depth - 1) });
const publish = (body, properties?) => publication(1, { routingKey: "q" }, body, properties);

/** For each: the limit, the frames that publish one message of that measure, and the answer to one more. */
const PUBLISHING = {
  "a body": [
    10_000,
    (bytes) => publish(Buffer.alloc(bytes)),
    closes("ChannelClose", 406, /10001 is larger than the limit of 10000/),
  ],
  "a frame": [
    8192,
    (bytes) =>
      Buffer.concat([
        method(1, "BasicPublish", { routingKey: "q" }),
        contentHeader(1, bytes),
        frame(3, 1, Buffer.alloc(bytes)),
      ]),
    closes("ConnectionClose", 501, /8193 bytes is larger than the limit of 8192/),
  ],
  "the depth of tables": [
    100,
    (depth) => publish("", { headers: nestedTable(depth) }),
    closes("ConnectionClose", 501, /100/),
  ],
  "an expiration": [
    TEN_YEARS_MS,
    (ms) => publish("", { expiration: `${ms}` }),
    closes("ChannelClose", 406, /up to 315360000000/),
  ],
};

for (const [what, [limit, framesOf, refusal]] of Object.entries(PUBLISHING)) {
  tap.test(`0-9-1 limits ${what}`, async (t) => {
    const { raw, countIn } = await start(t, { maxMessageBytes: 10_000, maxFrameBytes: 8192 });
    const client = await raw({ tuneOk: { frameMax: 8192 } });
    await client.call(1, "ConfirmSelect");
    client.socket.write(framesOf(limit));
    t.match(await client.next(), { name: "BasicAck" });
    client.socket.write(framesOf(limit + 1));
    t.match(await client.next(), refusal);
    t.equal(await countIn("q"), 1);
  });
}

tap.test("0-9-1 has 2,047 channels, and frames of 16 KiB until it is tuned", async (t) => {
  const { broker, raw } = await start(t);
  const client = await raw({ tuneOk: { channelMax: 2047, frameMax: 4096 } });
  t.match(await client.call(2047, "ChannelOpen"), { name: "ChannelOpenOk" });
  t.match(await client.call(2048, "ChannelOpen"), closes("ConnectionClose", 530, /channel_max of 2047/));

  const login = { mechanism: "PLAIN", response: Buffer.from("\0guest\0guest"), clientProperties: {} };
  const unpadded = method(0, "ConnectionStartOk", { ...login, clientProperties: { a: "" } }).length - 8;
  const opening = (bytes) => ({ startOk: { clientProperties: { a: "a".repeat(bytes - unpadded) } } });
  await raw(opening(16_384));
  t.match(await new RawClient(broker.port).open(opening(16_385)), closes("ConnectionClose", 501, /limit of 16384/));
});

tap.test("maxConnections counts both protocols", async (t) => {
  const { broker, raw } = await start(t, { maxConnections: 2 });
  await raw();
  t.match(await new RawClient(broker.port).open(), closes("ConnectionClose", 530, /limit of 2 connections/));
  t.match(await failure(connectTo(t, broker.url)), OVER_LIMIT);
});

tap.test("receivers add 64 KiB of annotations, and a message that is given more comes back without them", async (t) => {
  const { connection } = await start(t);
  const [sender, receiver] = [await connection.openSender("q"), await connection.openReceiver("q")];
  // The section's descriptor, the map's head, the key and the value's head.
  const framingBytes = 3 + 9 + 5 + 5;
  async function comesBackWith(bytes) {
    await sender.send({ body: bytes });
    await (await receiver.receive()).modify({ messageAnnotations: { "x-a": "a".repeat(bytes - framingBytes) } });
    const again = await receiver.receive();
    await again.accept();
    return [again.message.body, "x-a" in (again.message.messageAnnotations ?? {})];
  }
  t.strictSame(await comesBackWith(65_536), [65_536, true]);
  t.strictSame(await comesBackWith(65_537), [65_537, false]);
});
