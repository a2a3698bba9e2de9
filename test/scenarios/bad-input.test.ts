import { connect } from "linkwire";
import { encodeMessage } from "linkwire/codec";
import tap from "tap";
import { AMQP_HEADER, SASL_HEADER, encodeFrame, framed, mockClient, mockServer } from "../support/mock-peer.js";
import { acceptMany, connectTo, failure, link, mockSession, startPeer, withMock } from "../support/scenario.js";

const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");
const WINDOWS = { nextOutgoingId: 0, incomingWindow: 10, outgoingWindow: 10 };
const FRAMING = "amqp:connection:framing-error";
const LIMITS = { maxFrameBytes: 4096, maxMessageBytes: 2000, maxSessionsPerConnection: 8 };

/** What the mock does, given the link on which it sends; the frame that answers it; and that frame's condition. */
const FAULTS = {
  "a frame over the limit": [(mock) => mock.raw(hex("7fffffff 02000000")), "close", FRAMING],
  "a frame shorter than its header": [(mock) => mock.raw(hex("00000004 02000000")), "close", FRAMING],
  "a body that starts inside the header": [(mock) => mock.raw(hex("00000008 01000000")), "close", FRAMING],
  "a SASL frame after the login": [(mock) => mock.send("sasl-outcome", { code: 0 }), "close", FRAMING],
  "a channel over the limit": [(mock) => mock.send("begin", WINDOWS, { channel: 8 }), "close", FRAMING],
  "a body that is no performative": [(mock) => mock.raw(framed(hex("ff00ff"))), "close", "amqp:decode-error"],
  "a list that is cut short": [(mock) => mock.raw(framed(hex("005313 c0ff04 43"))), "close", "amqp:decode-error"],
  "a txn-id of 129 bytes": [
    (mock) => mock.raw(framed(hex(`005315 c08e05 41 43 40 40 005333 c08401 a081 ${"00".repeat(129)}`))),
    "close",
    "amqp:invalid-field",
  ],
  "a second open": [(mock) => mock.send("open", { containerId: "x" }), "close", "amqp:illegal-state"],
  "a second begin": [(mock) => mock.send("begin", WINDOWS), "close", "amqp:illegal-state"],
  "a frame on an unused channel": [(mock) => mock.send("flow", WINDOWS, { channel: 3 }), "close", "amqp:illegal-state"],
  "a handle that is in use": [
    (mock, { handle }) => mock.send("attach", { name: "x", handle, role: "receiver" }),
    "close",
    "amqp:session:handle-in-use",
  ],
  "a handle that is not attached": [(mock) => mock.flow({ handle: 9 }), "end", "amqp:session:unattached-handle"],
  "a disposition that runs backwards": [
    (mock) => mock.send("disposition", { role: "receiver", first: 5, last: 2 }),
    "end",
    "amqp:invalid-field",
  ],
  "a transfer with no delivery-id": [(_, link) => link.continue(encodeMessage({})), "detach", "amqp:invalid-field"],
  "a transfer that changes its delivery's id": [
    (_, link) => (link.transfer(hex("00"), { more: true }), link.continue(hex("00"), { deliveryId: 77 })),
    "detach",
    "amqp:invalid-field",
  ],
  "transfers without credit": [
    (mock, link) => {
      mock.socket.cork();
      for (let count = 0; count < 3; count++) link.transfer({ body: count });
      mock.socket.uncork();
    },
    "detach",
    "amqp:link:transfer-limit-exceeded",
  ],
  "a message over the limit": [
    (_, link) => link.transfer({ body: new Uint8Array(3000) }),
    "detach",
    "amqp:link:message-size-exceeded",
  ],
  "a message that grows over the limit": [
    (_, link) => (
      link.transfer(new Uint8Array(1500), { more: true }),
      link.continue(new Uint8Array(1500), { more: true })
    ),
    "detach",
    "amqp:link:message-size-exceeded",
  ],
};

for (const [fault, [commit, answer, condition]] of Object.entries(FAULTS)) {
  tap.test(`a client answers ${fault} with ${answer}, and every pending call settles`, async (t) => {
    const { mock, connection, openReceiver, openSender } = await withMock(t, LIMITS);
    const [receiver, inbound] = await openReceiver({ credit: 2 });
    const [sender, outbound] = await openSender();
    outbound.flow(1);
    const sent = sender.send({ body: 1 });
    const { deliveryId } = await outbound.delivery();
    const [receiving, sending] = [failure(receiver.receiveBatch({ max: 3, waitMs: 30_000 })), failure(sent)];
    commit(mock, inbound);
    t.match(await mock.expect(answer), { error: { condition } });
    t.match([await receiving, await receiver.closed], [{ code: "protocol-error", condition }, { condition }]);
    if (answer === "detach") {
      outbound.settle(deliveryId);
      await t.resolves(sent, "the other link lives");
    } else {
      t.match(await sending, { condition, fate: "unknown" });
    }
    t.equal(connection.state, answer === "close" ? "closed" : "connected");
  });

  tap.test(`a listener answers ${fault} with ${answer}, and serves its other clients`, async (t) => {
    const peer = await startPeer(t, LIMITS);
    const healthy = await link(await connectTo(t, peer.url), peer, { address: "healthy" });
    const incoming = peer.links();
    const mock = await mockSession(t, peer.url);
    const attaching = mock.attach("sender", "q");
    const receiver = await (await incoming.next()).value.accept({ credit: 2 });
    const inbound = await attaching;
    await inbound.credited();
    const receiving = failure(receiver.receiveBatch({ max: 3, waitMs: 30_000 }));
    commit(mock, inbound);
    t.match(await mock.expect(answer), { error: { condition } });
    t.match(await receiving, { code: "protocol-error", condition });
    if (answer === "close") await mock.closed;
    else await t.resolves(mock.begin(1), "the connection lives");
    await Promise.all([healthy.sender.send({ body: 1 }), acceptMany(healthy.receiver, 1)]);
  });
}

const BAD_MESSAGES = {
  "is not a message": [hex("ffff"), {}, "amqp:decode-error"],
  "is cut short": [hex("005373 c0ff01 a1"), {}, "amqp:decode-error"],
  "has a format of its own": [encodeMessage({}), { messageFormat: 0x1234_0000 }, "amqp:not-implemented"],
  "names a transaction": [
    encodeMessage({}),
    { state: { kind: "transactional-state", txnId: hex("01") } },
    "amqp:transaction:unknown-id",
  ],
};

for (const streaming of [false, true]) {
  tap.test(`a bad payload is rejected alone, and its credit comes back (streaming: ${streaming})`, async (t) => {
    const [receiver, link] = await (await withMock(t)).openReceiver({ credit: 1, streaming });
    for (const [fault, [payload, fields, condition]] of Object.entries(BAD_MESSAGES)) {
      const { state } = await link.disposition(link.transfer(payload, fields));
      t.match(state, { kind: "rejected", error: { condition } }, `one that ${fault}`);
      await link.credited();
    }
    link.transfer({ subject: "good" });
    t.equal((await receiver.receive()).message.subject, "good");
  });
}

tap.test("an aborted delivery is never seen, and its credit comes back", async (t) => {
  const [receiver, link] = await (await withMock(t)).openReceiver({ credit: 1 });
  link.transfer(hex("005377"), { more: true });
  link.continue(Buffer.of(), { aborted: true });
  await link.credited();
  link.transfer({ body: "whole" });
  t.same(await acceptMany(receiver, 1), ["whole"]);
});

tap.test("a client refuses a link that the server asks for, and lives", async (t) => {
  const { mock, openSender } = await withMock(t);
  const [sender, link] = await openSender();
  mock.send("attach", { name: "uninvited", handle: 5, role: "receiver", source: { kind: "source", address: "q" } });
  t.match(await mock.expect("detach"), { error: { condition: "amqp:not-allowed" } });
  link.flow(1);
  await t.resolves(sender.transfer({}));
});

tap.test("a listener has no transactions, and says so", async (t) => {
  const mock = await mockSession(t, (await startPeer(t)).url);
  const link = await mock.attach("sender", undefined, { target: { kind: "coordinator" } });
  t.match(await link.expect("detach"), { error: { condition: "amqp:not-implemented" } });
});

const BAD_STARTS = {
  "AMQP 0-9-1": [Buffer.from("AMQP\0\0\x09\x01"), /AMQP 0-9-1/],
  "another protocol": [Buffer.from("220 mail ready\r\n"), /unknown protocol/],
  "begin before open": [Buffer.concat([AMQP_HEADER, encodeFrame("begin", WINDOWS)]), /before open/],
  "a frame size that is too small": [
    Buffer.concat([AMQP_HEADER, encodeFrame("open", { containerId: "x", maxFrameSize: 8 })]),
    /max-frame-size/,
  ],
};

for (const [fault, [bytes, message]] of Object.entries(BAD_STARTS)) {
  tap.test(`a connection that starts with ${fault} ends at once, in both roles`, async (t) => {
    const server = await mockServer(t);
    const error = failure(connect(server.url, { sasl: false, reconnect: { initial: true } }));
    (await server.accepted()).raw(bytes);
    t.match(await error, { code: "protocol-error", message });

    const peer = await startPeer(t);
    const mock = await mockClient(t, peer.url);
    mock.raw(bytes);
    await mock.closed;
    t.equal(mock.frames.all[0].kind, "header");
    t.equal((await connectTo(t, peer.url)).state, "connected");
  });
}

tap.test("a SASL frame out of turn ends the login, in both roles", async (t) => {
  const bytes = Buffer.concat([SASL_HEADER, encodeFrame("sasl-outcome", { code: 0 })]);
  const server = await mockServer(t);
  const error = failure(connect(server.url));
  (await server.accepted()).raw(bytes);
  t.match(await error, { code: "protocol-error", message: /out of turn/ });

  const mock = await mockClient(t, (await startPeer(t)).url);
  mock.raw(bytes);
  await mock.closed;
  t.same(
    mock.frames.all.map(({ kind }) => kind),
    ["header", "sasl-mechanisms"],
  );
});

tap.test("a peer's text reaches an error's message without its control characters", async (t) => {
  const { connection, mock } = await withMock(t);
  const error = failure(connection.openSender("q"));
  const description = "line\n\x1b[2Jforged";
  await mock.refuseAttach({ condition: "app:no", description });
  t.notMatch((await error).message, /\p{Cc}/u);
  t.equal((await error).description, description);
});

tap.test("an outcome whose details can be read but not written is restated without them", async (t) => {
  const { mock, openSender } = await withMock(t);
  const [sender, link] = await openSender({ rcvSettleMode: "second" });
  link.flow(1);
  const error = failure(sender.send({ body: 1 }));
  await link.delivery();
  const state = { kind: "rejected", error: { condition: "app:no", info: { KK: 1 } } };
  const frame = encodeFrame("disposition", { role: "receiver", first: 0, state });
  frame.set(hex("a102 c3a9"), frame.indexOf("KK") - 2);
  mock.raw(frame);
  t.match(await error, { code: "rejected", info: { é: 1 } });
  const restated = await link.disposition(0);
  t.same([restated.settled, restated.state.error.condition, restated.state.error.info], [true, "app:no", undefined]);
});

tap.test("a listener whose open does not fit a client's frames tells it so, and serves others", async (t) => {
  for (const options of [{ containerId: "é".repeat(300) }, { properties: { note: "x".repeat(600) } }]) {
    const { url } = await startPeer(t, options);
    t.match(await failure(connect(url, { maxFrameBytes: 512 })), { condition: "amqp:frame-size-too-small" });
    t.equal((await connectTo(t, url)).state, "connected");
  }
});
