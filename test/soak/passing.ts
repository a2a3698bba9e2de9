// Work whose connections, links, queues and subscriptions come and go, each time under a new name.
import assert from "node:assert/strict";
import { connect } from "linkwire";
import { collect, collect091, messageOf, note091, openChannel, publish, times } from "./clients.js";

/** Clients of every kind send, and leave with deliveries that they have not settled. Those must come again. */
async function visitors({ ledger, connection, url }) {
  await connection.declareQueue("visited");
  const next = () => ledger.next(() => ["visited"]);

  async function visit(address, guarantee) {
    await using visitor = await connect(address, { reconnect: false });
    const sender = await visitor.openSender({ queue: "visited" }, { guarantee });
    await times(4, () => sender.send(messageOf(next())));
    await (await visitor.openReceiver({ queue: "visited" }, { guarantee })).receiveBatch({ max: 4 });
    await (await visitor.beginTransaction()).rollback();
  }
  async function visit091(leave) {
    const { connection, channel } = await openChannel(url);
    await times(4, () => publish(channel, "", "visited", next()));
    await channel.assertQueue("", { exclusive: true });
    await new Promise((resolve) => void channel.consume("visited", resolve));
    await leave(connection.on("error", () => {}));
  }
  const visits = [
    () => visit(url, "at-least-once"),
    () => visit(url.replace("amqp:", "ws:"), "exactly-once"),
    () => visit091((connection) => connection.close()),
    () => visit091(({ connection }) => connection.stream.resetAndDestroy()),
  ];
  async function step(turn) {
    await visits[turn % visits.length]();
    await using _ = await collect(ledger, connection, { queue: "visited" }, "visited");
    await ledger.cleared("visited");
  }
  return { everyMs: 250, step };
}

async function temporaryQueues({ ledger, connection, url }) {
  const relay = await connection.openSender(null);
  const { connection: connection091 } = await openChannel(url);
  await connection.declareQueue("echo");
  await connection.respond({ queue: "echo" }, ({ body }) => ({ body }));

  async function step(turn) {
    await using session = await connection.openSession();
    await using receiver = await collect(ledger, session, { temporary: true }, "temporary");
    await relay.send(messageOf(ledger.next(() => ["temporary"])), { to: receiver.address });

    await using requester = await connection.openRequester({ queue: "echo" });
    const { n, body } = ledger.next(() => ["reply"]);
    ledger.arrive("reply", n, (await requester.request({ body })).body);

    const channel = await connection091.createConfirmChannel();
    const { queue } = await channel.assertQueue(`passing-${turn}`, { autoDelete: true, expires: 86_400_000 });
    await channel.bindQueue(queue, "amq.topic", `passing.${turn}.*`);
    await collect091(ledger, channel, queue, "temporary");
    const entry = ledger.next(() => ["temporary"]);
    await publish(channel, "amq.topic", `passing.${turn}.now`, entry);
    await ledger.cleared("temporary");
    await channel.close();
  }
  return { everyMs: 500, step };
}

/** One subscriber is away while messages are sent, one filters, one shares, and one stays for good. */
async function subscriptions({ ledger, connection }) {
  const topic = "news";
  const sender = await connection.openSender({ topic });
  await collect(ledger, connection, { topic, subscription: "staying" }, "staying");

  async function step(turn) {
    const away = { topic, subscription: `away-${turn}`, shared: true };
    const shared = { topic, subscription: `shared-${turn}`, shared: true, durable: false };
    await (await connection.openReceiver(away)).close();
    await using _odd = await collect(ledger, connection, { topic }, "odd", { selector: `parity = 1 AND n > ${turn}` });
    await using _shared = await collect(ledger, connection, shared, "shared");
    const placesOf = (n) => ["staying", "away", "shared", ...(n % 2 === 1 ? ["odd"] : [])];
    await times(6, () => sender.send(messageOf(ledger.next(placesOf))));
    const back = await collect(ledger, connection, away, "away");
    await ledger.cleared(...placesOf(1));
    await back.unsubscribe();
  }
  return { everyMs: 1000, step };
}

/** What a console, a scraper and a deployment script ask for. */
async function management({ ledger, connection, api: client }) {
  async function api(line, body?) {
    const answer = await client(line, body);
    assert.ok(answer.status < 300, `${line}: ${answer.status} ${JSON.stringify(answer.body)}`);
    return answer.body;
  }
  async function step(turn) {
    const name = `managed-${turn}`;
    await api(`PUT /api/vhosts/${name}`);
    await api(`PUT /api/policies/%2F/${name}`, { pattern: `^${name}$`, definition: { "max-length": 10 } });
    await api(`PUT /api/queues/%2F/${name}`, { durable: true });
    await connection.declareExchange(name, { type: "fanout" });
    await connection.bind({ exchange: name, queue: name });

    const { n, body } = ledger.next(() => ["managed"]);
    const properties = { delivery_mode: 2, headers: { n } };
    const message = { routing_key: "", properties, payload: body.toString(), payload_encoding: "string" };
    await api(`POST /api/exchanges/%2F/${name}/publish`, message);
    const taking = { count: 5, ackmode: "ack_requeue_false", encoding: "auto" };
    for (const { properties, payload } of await api(`POST /api/queues/%2F/${name}/get`, taking)) {
      note091(ledger, "managed", { properties, content: Buffer.from(payload) });
    }

    for (const path of ["api/overview", "api/queues", "api/connections", "metrics/per-object"])
      await api(`GET /${path}`);
    for (const kind of ["vhosts", "policies/%2F", "queues/%2F", "exchanges/%2F"])
      await api(`DELETE /api/${kind}/${name}`);
  }
  return { everyMs: 2000, step };
}

export const PASSING = { visitors, temporaryQueues, subscriptions, management };
