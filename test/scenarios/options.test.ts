import { getEventListeners } from "node:events";
import { connect, listen } from "linkwire";
import tap from "tap";
import {
  collect,
  connectTo,
  failure,
  link,
  mockSession,
  range,
  startPeer,
  throughProxy,
  withMock,
} from "../support/scenario.js";

tap.test("an unknown option is refused by name, by every call", async (t) => {
  const { peer, proxy, connection } = await throughProxy(t);
  const { sender, receiver } = await link(peer, peer);
  const requester = await peer.openRequester("r");
  const transfer = await sender.transfer({});
  const delivery = await receiver.receive();
  const calls = [
    (bad) => connect(proxy.url, bad),
    (bad) => connect(proxy.url, { reconnect: bad }),
    (bad) => connect(proxy.url.replace("amqp", "amqps"), { tls: bad }),
    (bad) => listen({ port: 0, ...bad }),
    (bad) => listen({ port: 0, tls: bad }),
    (bad) => connection.openSession(bad),
    (bad) => connection.openSender("q", bad),
    (bad) => connection.openSender("q", { target: bad }),
    (bad) => connection.openReceiver("q", bad),
    (bad) => connection.openRequester("q", bad),
    (bad) => connection.respond("q", () => {}, bad),
    (bad) => connection.status(bad),
    (bad) => connection.close(bad),
    (bad) => peer.links(bad),
    (bad) => sender.send({}, bad),
    (bad) => sender.transfer({}, bad),
    (bad) => sender.sendAll([], bad),
    (bad) => transfer.outcome(bad),
    (bad) => receiver.receive(bad),
    (bad) => receiver.receiveBatch({ max: 1, ...bad }),
    (bad) => receiver.consume(() => {}, bad),
    (bad) => receiver.consume(() => {}, { retry: { attempts: 1, ...bad } }),
    (bad) => receiver.drain(bad),
    (bad) => delivery.accept(bad),
    (bad) => requester.request({}, bad),
  ];
  for (const call of calls) {
    t.match(
      await failure((async () => call({ tiemout: 1 }))()),
      { code: "invalid-argument", message: /"tiemout"/ },
      String(call),
    );
  }
  t.same([proxy.dials.all.length, connection.state, delivery.settled], [1, "connected", false]);
});

tap.test("a wrong value is refused with its name, before anything is done", async (t) => {
  const { peer, proxy, connection } = await throughProxy(t);
  const receiver = await peer.openReceiver("q");
  const unsendable = { f: () => {} };
  const calls = [
    [() => connect([]), /URL/],
    [() => connect(5672), /URL/],
    [() => connect(proxy.url, null), /connect options must be an object/],
    [() => connect(proxy.url, { maxFrameBytes: 511 }), /maxFrameBytes.*512.*not 511/],
    [() => connect(proxy.url, { containerId: "" }), /containerId.*empty string/],
    [() => connect(proxy.url, { sasl: ["MD5"] }), /sasl\[0\].*"MD5"/],
    [() => connect(proxy.url, { logger: console.log }), /logger/],
    [() => connect(proxy.url, { tls: {} }), /amqps:\/\//],
    [() => connect(proxy.url, { properties: unsendable }), /properties/],
    [() => connect(proxy.url, { desiredCapabilities: ["é"] }), /desiredCapabilities/],
    [() => listen({ port: 0, properties: unsendable }), /properties/],
    [() => listen({ port: 0, offeredCapabilities: ["é"] }), /offeredCapabilities/],
    [() => listen({ port: "0" }), /port.*not a string/],
    [() => connection.openSender(undefined), /address/],
    [() => connection.openSender("q", { guarantee: "once" }), /guarantee.*"once"/],
    [() => connection.openSender("q", { guarantee: "at-least-once", sndSettleMode: "settled" }), /sndSettleMode/],
    [() => connection.openSender("q", { guarantee: "exactly-once", rcvSettleMode: "first" }), /rcvSettleMode/],
    [() => connection.openSender("q", { sendTimeoutMs: NaN }), /sendTimeoutMs/],
    [() => connection.openReceiver("q", { credit: 0 }), /credit/],
    [() => connection.openReceiver("q", { streaming: true, parse: String }), /parse/],
    [() => connection.respond("q"), /handler/],
    [() => receiver.receiveBatch({}), /max/],
    [() => receiver.consume(() => {}, { retry: {} }), /attempts/],
    [() => receiver.receive({ signal: new AbortController() }), /signal/],
  ];
  for (const [call, message] of calls)
    t.match(await failure(call()), { code: "invalid-argument", message }, String(call));
  t.equal(proxy.dials.all.length, 1);
});

tap.test("a signal that has already aborted stops an opening call", async (t) => {
  const { proxy, connection } = await throughProxy(t);
  const options = { signal: AbortSignal.abort("no") };
  const calls = [
    connect(proxy.url, options),
    listen({ port: 0, ...options }),
    connection.openSession(options),
    connection.openSender("q", options),
    connection.openRequester("q", options),
  ];
  for (const error of calls.map(failure)) t.match(await error, { code: "aborted", cause: "no" });
  t.equal(proxy.dials.all.length, 1);
});

tap.test("calls share one listener on a signal, and leave none behind", async (t) => {
  const { signal } = new AbortController();
  const { peer, connection } = await throughProxy(t, { client: { signal } });
  const { sender, receiver } = await link(connection, peer, { signal });
  const sends = Promise.all(range(50).map((body) => sender.send({ body }, { signal })));
  const calls = [connection.status({ signal }), sender.status({ signal }), peer.links({ signal })].map(collect);
  calls.push(receiver.consume(() => {}, { signal }));
  t.equal(getEventListeners(signal, "abort").length, 1);
  await sends;
  await connection.close({ signal });
  await Promise.all([peer.close({ signal }), ...calls]);
  t.same(getEventListeners(signal, "abort"), []);
});

tap.test("by default both roles announce frames of 128 KiB, messages of 128 MiB and heartbeats", async (t) => {
  const { mock: server, openReceiver } = await withMock(t);
  await openReceiver();
  const client = await mockSession(t, (await startPeer(t)).url);
  await client.attach("sender", "q");
  for (const mock of [server, client]) {
    t.match(mock.received("open"), [{ maxFrameSize: 128 * 1024, idleTimeOut: 30_000 }]);
    t.match(mock.received("attach"), [{ maxMessageBytes: 128 * 1024 * 1024 }]);
  }
});

tap.test("each side sees the other's container, properties and capabilities", async (t) => {
  const peer = await startPeer(t, { containerId: "hub", properties: { region: "north" }, offeredCapabilities: ["x"] });
  const [a, b] = [await connectTo(t, peer.url), await connectTo(t, peer.url)];
  t.match(a.remote, { containerId: "hub", properties: { product: "Linkwire", region: "north" } });
  t.ok(["x", "linkwire:resume"].every((name) => a.remote.offeredCapabilities.includes(name)));
  t.not(a.containerId, b.containerId);
});

tap.test("a port that is in use is reported as such", async (t) => {
  const { port } = await startPeer(t);
  t.match(await failure(listen({ port })), { code: "listen-failed", message: /in use/ });
});

tap.test("past maxConnections a client is told so, and may come back", async (t) => {
  const peer = await startPeer(t, { maxConnections: 1 });
  const first = await connectTo(t, peer.url);
  t.match(await failure(connect(peer.url)), { condition: "amqp:resource-limit-exceeded", retryable: true });
  const waiting = connectTo(t, peer.url, { reconnect: { initial: true, maxDelayMs: 10 } });
  await first.close();
  t.equal((await waiting).state, "connected");
});

tap.test("past maxLinksPerConnection links are refused, and a client that piles them up is dropped", async (t) => {
  const { peer, connection } = await throughProxy(t, { listener: { maxLinksPerConnection: 1 } });
  const first = await connection.openSender("q");
  t.match(await failure(connection.openSender("q")), {
    code: "link-refused",
    condition: "amqp:resource-limit-exceeded",
  });
  await first.close();
  await t.resolves(connection.openSender("q"));
  const mock = await mockSession(t, peer.url);
  for (const handle of range(200))
    mock.send("attach", { name: `${handle}`, handle, role: "receiver", source: { kind: "source", address: "q" } });
  t.match(await mock.expect("close"), { error: { condition: "amqp:resource-limit-exceeded" } });
});
