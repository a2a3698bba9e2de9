import { connect, listen } from "linkwire";
import t from "tap";
import { mockServer } from "../support/mock-peer.js";
import { ARTEMIS, NOT_FOUND, RABBITMQ, opened, scripted } from "./scripted.js";

const UNSUPPORTED = { code: "unsupported" };

await t.test("a dialect is recognised from the open, unless one is named", async (t) => {
  const dialect = async (open, options?) => (await scripted(t, open, options)).connection.dialect;
  t.equal(await dialect(ARTEMIS), "artemis");
  t.equal(await dialect(RABBITMQ), "rabbitmq");
  t.equal(await dialect({ properties: { product: 5 } }), "jms");
  t.equal(await dialect(RABBITMQ, { dialect: "jms" }), "jms");
  await t.rejects(connect("amqp://127.0.0.1:1", { dialect: "kafka" }), { message: /dialect must be one of/ });
});

await t.test("a sender's target is spelt for the broker", async (t) => {
  for (const [open, address, target] of [
    [ARTEMIS, { queue: "jobs" }, { address: "jobs", capabilities: ["queue"] }],
    [{}, { topic: "news" }, { address: "news", capabilities: ["topic"] }],
    [RABBITMQ, "as/it is", { address: "as/it is", capabilities: [] }],
    [RABBITMQ, { queue: "a/b é" }, { address: "/queues/a%2Fb%20%C3%A9", capabilities: [] }],
    [RABBITMQ, { topic: "news" }, { address: "/exchanges/amq.topic/news", capabilities: [] }],
    [RABBITMQ, { exchange: "x" }, { address: "/exchanges/x", capabilities: [] }],
    [RABBITMQ, { exchange: "x", routingKey: "k/1" }, { address: "/exchanges/x/k%2F1", capabilities: [] }],
  ]) {
    const { connection, peer } = await scripted(t, open);
    const [, { theirs }] = await opened(peer, connection.openSender(address));
    t.strictSame({ address: theirs.target.address, capabilities: theirs.target.capabilities }, target);
  }
});

await t.test("a link is spelt again for the broker that it fails over to", async (t) => {
  const { connection, peer, next } = await scripted(t, ARTEMIS);
  await opened(peer, connection.openSender({ queue: "jobs" }));
  peer.cut();
  t.equal((await (await next(RABBITMQ)).nextAttach()).target.address, "/queues/jobs");
  t.equal(connection.dialect, "rabbitmq");
});

await t.test("a wrong address is refused by name, before anything is sent", async (t) => {
  const { connection, peer } = await scripted(t, ARTEMIS);
  for (const [address, message] of [
    [5, /must be a string, or an object/],
    [{}, /needs one of the keys/],
    [{ queue: "" }, /queue must be a string that is not empty/],
    [{ queue: "a", topic: "b" }, /Unknown option "topic"/],
    [{ topic: "a", subscription: undefined }, /subscription must be a string/],
    [{ subscription: "s" }, /topic must be a string/],
    [{ topic: "a", shared: true }, /Unknown option "shared"/],
    [{ topic: "a", subscription: "s" }, /containerId/],
    [{ topic: "a", subscription: "s|t", shared: true }, /cannot hold "\|"/],
    [{ queue: "\ud800" }, /lone surrogate/],
  ]) {
    await t.rejects(connection.openReceiver(address), { code: "invalid-argument", message });
  }
  await t.rejects(connection.openSender({ topic: "a", subscription: "s" }), { message: /key subscription here/ });
  await t.rejects(connection.openReceiver({ topic: "a", subscription: "s", shared: true }, { browse: true }), {
    message: /browse needs a queue/,
  });
  t.strictSame(peer.received("attach"), []);
});

await t.test("what the peer does not offer is unsupported", async (t) => {
  const { connection, peer } = await scripted(t);
  const shared = { topic: "a", subscription: "s", shared: true };
  await t.rejects(connection.openSender(null), { ...UNSUPPORTED, message: /ANONYMOUS-RELAY/ });
  await t.rejects(connection.openReceiver(shared), { ...UNSUPPORTED, message: /SHARED-SUBS/ });
  await t.rejects(connection.openSender({ exchange: "x" }), UNSUPPORTED);
  await t.rejects(connection.declareQueue("q"), UNSUPPORTED);
  const [sender] = await opened(peer, connection.openSender("q"));
  await t.rejects(sender.send({}, { delayMs: 1 }), { ...UNSUPPORTED, fate: "not-sent" });
  await t.rejects(sender.send({}, { to: "other" }), { code: "invalid-argument" });
  await t.resolves(opened(peer, connection.openSender(null, { target: {} })), "a target of one's own is sent as it is");
});

await t.test("to and delayMs add to a message, and keep what it has", async (t) => {
  const { connection, peer } = await scripted(t, ARTEMIS);
  const [relay, link] = await opened(peer, connection.openSender(null));
  const before = Date.now();
  for (const messageAnnotations of [{ "x-opt-a": 1 }, new Map([["x-opt-a", 1]])]) {
    await relay.transfer({ messageAnnotations, body: 1 }, { to: { topic: "news" }, delayMs: 60_000 });
    const { message } = await link.delivery();
    t.has({ ...message }, { to: "news", durable: true, messageAnnotations: { "x-opt-a": 1, "x-opt-jms-dest": 1 } });
    t.ok(message.messageAnnotations["x-opt-delivery-time"] >= before + 60_000);
    await relay.transfer(message, { to: { queue: "jobs" } });
    t.has({ ...(await link.delivery()).message }, { to: "jobs", body: 1, messageAnnotations: { "x-opt-jms-dest": 0 } });
  }
});

await t.test("on RabbitMQ a topic with no subscribers accepts, and an exchange with no match releases", async (t) => {
  const { connection, peer } = await scripted(t, RABBITMQ);
  const sendReleased = async (address) => {
    const [sender, link] = await opened(peer, connection.openSender(address));
    const sent = sender.send({});
    link.settle((await link.delivery()).deliveryId, { kind: "released" });
    return sent;
  };
  await t.resolves(sendReleased({ topic: "news" }));
  await t.rejects(sendReleased({ exchange: "x" }), { code: "released" });
});

await t.test("closing detaches from a durable subscription, and only unsubscribing closes its link", async (t) => {
  const { connection, peer } = await scripted(t, ARTEMIS);
  const address = { topic: "news", subscription: "audit", shared: true };
  const opening = Promise.all([connection.openReceiver(address), connection.openReceiver(address)]);
  await (await peer.refuseAttach(NOT_FOUND)).expect("detach");
  const links = [await peer.answerAttach(), await peer.answerAttach()];
  const [first, second] = await opening;
  t.strictSame(
    links.map(({ theirs }) => theirs.name),
    ["audit|global", "audit|global2"],
  );
  const source = { ...links[0].theirs.source };
  t.hasStrict(source, {
    durable: "unsettled-state",
    expiryPolicy: "never",
    capabilities: ["topic", "shared", "global"],
  });

  peer.answerCloses();
  await t.rejects(first.unsubscribe(), { code: "request-failed", message: /still has receivers/ });
  const unsubscribing = second.unsubscribe();
  t.equal((await peer.answerAttach({ source })).theirs.source, undefined);
  await peer.refuseAttach(NOT_FOUND);
  await unsubscribing;
  t.strictSame(
    peer
      .received("detach")
      .slice(1, 4)
      .map(({ closed }) => closed),
    [false, false, true],
  );
});

await t.test("a subscription is neither replaced nor deleted through another that has its name", async (t) => {
  const { connection, peer } = await scripted(t, { offeredCapabilities: ["SHARED-SUBS"] }, { containerId: "me" });
  peer.answerCloses();
  const own = { topic: "news", subscription: "audit" };
  const shared = { ...own, shared: true };
  const lookedUp = (source) => peer.answerAttach({ source });
  const opening = connection.openReceiver(shared, { subjectPattern: "a.*" });
  await peer.refuseAttach(NOT_FOUND);
  const [, { theirs }] = await opened(peer, opening);
  await t.rejects(connection.openReceiver(shared), { message: /another subjectPattern/ });
  await t.rejects(connection.openReceiver({ ...shared, topic: "b" }, { subjectPattern: "a.*" }), /another topic/);

  await Promise.all([t.rejects(connection.openReceiver(own), /another subjectPattern/), lookedUp(theirs.source)]);
  const wrong = connection.unsubscribe({ ...own, topic: "b" });
  await Promise.all([t.rejects(wrong, { code: "request-failed", message: /another topic/ }), lookedUp(theirs.source)]);
  t.notOk(peer.received("detach").some(({ closed }, index) => index > 0 && closed));

  const first = connection.openReceiver(own);
  await peer.refuseAttach(NOT_FOUND);
  await opened(peer, first);
  await t.rejects(connection.openReceiver(own), { code: "invalid-argument", message: /takes one receiver/ });
});

await t.test("a durable subscription that the peer would forget is unsupported", async (t) => {
  const { connection, peer } = await scripted(t, {}, { containerId: "me" });
  const opening = t.rejects(connection.openReceiver({ topic: "news", subscription: "audit" }), UNSUPPORTED);
  await peer.refuseAttach(NOT_FOUND);
  await peer.answerAttach({ source: { kind: "source", address: "news" } });
  await opening;
});

await t.test("a link waits for a queue that is not back yet, but not for ever", async (t) => {
  const { connection, peer, next } = await scripted(t, RABBITMQ, { reconnect: { minDelayMs: 1, maxDelayMs: 1 } });
  const [sender] = await opened(peer, connection.openSender({ queue: "jobs" }));
  peer.cut();
  const second = await next();
  for (let refusals = 0; refusals < 10; refusals++) await second.refuseAttach(NOT_FOUND);
  t.equal(sender.state, "recovering");
  await second.refuseAttach(NOT_FOUND);
  t.match(await sender.closed, NOT_FOUND);
});

await t.test("a link survives RabbitMQ ending its session for another link's fault", async (t) => {
  const { connection, peer } = await scripted(t, RABBITMQ);
  const [receiver, first] = await opened(peer, connection.openReceiver({ queue: "jobs" }));
  await first.credited();
  const forbidden = { condition: "amqp:unauthorized-access" };
  const refused = t.rejects(connection.openSender({ queue: "secret" }), forbidden);
  await peer.nextAttach();
  peer.send("end", { error: forbidden });
  await refused;
  await peer.expect("begin");
  await peer.answerBegin();
  const link = await peer.answerAttach();
  await link.credited();
  link.transfer({ body: 1 });
  t.equal((await receiver.receive()).message.body, 1);
});

await t.test("the client comes back through the refusals of a Broker-J that is starting", async (t) => {
  const { connection, peer, next } = await scripted(t);
  const changes = connection.status();
  peer.cut();
  (await next({ maxFrameSize: 0 })).send("close", { error: NOT_FOUND });
  await next();
  const seen = [];
  for await (const { state, error } of changes) if (seen.push(error?.condition ?? state) === 3) break;
  t.strictSame(seen, ["reconnecting", "amqp:not-found", "connected"]);
});

await t.test("a virtual host is spelt as the peer that answers spells it", async (t) => {
  const hostnames = async (open, path, options, dials) => {
    const server = await mockServer(t);
    const connecting = connect(server.url + path, { reconnect: false, ...options });
    const seen = [];
    while (seen.length < dials) {
      const peer = await server.accepted();
      seen.push((await peer.answerOpen(open)).hostname);
      peer.answerCloses();
    }
    await (await connecting).close();
    return seen;
  };
  t.strictSame(await hostnames(RABBITMQ, "/a%2Fb", {}, 1), ["vhost:a/b"]);
  t.strictSame(await hostnames(RABBITMQ, "/", {}, 1), ["127.0.0.1"]);
  t.strictSame(await hostnames({}, "", { virtualHost: "shop" }, 2), ["vhost:shop", "shop"]);
  t.strictSame(await hostnames({}, "/shop", { dialect: "jms" }, 1), ["shop"]);
  await t.rejects(connect("amqp://127.0.0.1:1/a", { hostname: "b" }), { code: "invalid-argument" });
  await t.rejects(connect(["amqp://127.0.0.1:1/a", "amqp://127.0.0.1:2/b"]), { message: /different virtual hosts/ });
});

await t.test("a peer with no broker has queues, and says what it lacks", async (t) => {
  await using peer = await listen({ port: 0 });
  await using connection = await connect(peer.url);
  const jobs = await peer.openReceiver({ queue: "jobs" });
  const sent = (await connection.openSender({ queue: "jobs" })).send({ body: 1 });
  await (await jobs.receive()).accept();
  await t.resolves(sent);
  for (const links of [peer, connection]) {
    await t.rejects(links.openReceiver("jobs", { browse: true }), UNSUPPORTED);
    await t.rejects((await links.openSender("jobs")).send({}, { delayMs: 5 }), UNSUPPORTED);
  }
  await t.rejects(connection.beginTransaction(), { ...UNSUPPORTED, message: /no broker/ });
  await t.rejects(jobs.unsubscribe(), { code: "invalid-argument" });
});
