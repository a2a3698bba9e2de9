import t from "tap";
import { RABBITMQ, managementNode, opened, scripted } from "./scripted.js";

const QUEUE = { name: "q", type: "quorum", durable: true, message_count: 3n, consumer_count: 1, arguments: {} };

const line = ({ subject, to }) => `${subject} ${to}`;

await t.test("each call is one request on a pair of links", async (t) => {
  const { connection, peer } = await scripted(t, RABBITMQ);
  const declaring = connection.declareQueue("a/b", { exclusive: true, arguments: { ttl: 3e9, max: 5 } });
  const answer = await managementNode(peer);
  const { requests, replies } = answer;
  t.hasStrict(requests.theirs, { name: replies.theirs.name, sndSettleMode: "settled", properties: { paired: true } });
  const body = { durable: false, exclusive: true, auto_delete: false, arguments: { ttl: 3_000_000_000n, max: 5 } };
  t.hasStrict({ ...(await answer(201, QUEUE)) }, { subject: "PUT", to: "/queues/a%2Fb", replyTo: "$me", body });
  t.hasStrict(await declaring, { type: "quorum", messageCount: 3, consumerCount: 1 });

  for (const [call, status, reply, request, result] of [
    [() => connection.queueInfo("q"), 404, null, "GET /queues/q", undefined],
    [() => connection.purgeQueue("q"), 200, { message_count: 2n }, "DELETE /queues/q/messages", 2],
    [() => connection.deleteQueue("q"), 404, null, "DELETE /queues/q", undefined],
    [() => connection.declareExchange("x"), 204, null, "PUT /exchanges/x", undefined],
    [() => connection.deleteExchange("x"), 204, null, "DELETE /exchanges/x", undefined],
    [() => connection.bind({ exchange: "x", queue: "q" }), 204, null, "POST /bindings", undefined],
  ]) {
    const [returned, asked] = await Promise.all([call(), answer(status, reply)]);
    t.strictSame([line(asked), returned], [request, result]);
  }

  const unbinding = connection.unbind({
    exchange: "x",
    toExchange: "y",
    routingKey: "a&b",
    arguments: { n: 1, s: "t" },
  });
  const found = [
    { arguments: { n: 2n, s: "t" }, location: "/other" },
    { arguments: { s: "t", n: 1n }, location: "/it" },
  ];
  t.equal(line(await answer(200, found)), "GET /bindings?src=x&dste=y&key=a%26b");
  t.equal(line(await answer(204)), "DELETE /it");
  await unbinding;
});

await t.test("refusals, malformed replies and wrong arguments are clear errors", async (t) => {
  const { connection, peer } = await scripted(t, RABBITMQ);
  const conflict = { code: "request-failed", condition: "amqp:precondition-failed", message: /it differs/ };
  const refused = t.rejects(connection.declareQueue("q"), conflict);
  const answer = await managementNode(peer);
  await Promise.all([refused, answer(409, "it differs")]);
  await Promise.all([t.rejects(connection.queueInfo("q"), { code: "protocol-error" }), answer(200, "text")]);
  await t.rejects(connection.declareQueue("q", { ttl: 1 }), { message: /Unknown option "ttl"/ });
  await t.rejects(connection.deleteQueue(""), { code: "invalid-argument" });
  await t.rejects(connection.purgeQueue("."), { code: "invalid-argument", message: /cannot be "\."/ });
  await t.rejects(connection.deleteExchange(".."), { code: "invalid-argument" });
  await t.rejects(connection.bind({ exchange: "x" }), { message: /either queue or toExchange/ });

  const forbidden = { condition: "amqp:unauthorized-access" };
  const ended = t.rejects(connection.deleteQueue("q"), { code: "request-failed", ...forbidden });
  await answer.requests.delivery();
  peer.send("end", { error: forbidden }, { channel: answer.requests.channel });
  await ended;
  const again = connection.queueInfo("q");
  await peer.expect("begin");
  await peer.answerBegin();
  await (
    await managementNode(peer)
  )(404);
  t.equal(await again, undefined, "the next call has new links");
});

await t.test("the late reply to an aborted call is not taken for the next one's", async (t) => {
  const { connection, peer } = await scripted(t, RABBITMQ);
  const stop = new AbortController();
  const aborted = t.rejects(connection.purgeQueue("q", { signal: stop.signal }), { code: "aborted" });
  const answer = await managementNode(peer);
  const { message } = await answer.requests.delivery();
  stop.abort();
  await aborted;
  answer.replies.transfer(
    { correlationId: message.messageId, subject: "200", body: { message_count: 1 } },
    { settled: true },
  );
  t.equal((await Promise.all([connection.purgeQueue("q"), answer(200, { message_count: 2 })]))[0], 2);
});

await t.test("a topic's queue is declared and bound before every attach, and unbound before closing", async (t) => {
  const { connection, peer, next } = await scripted(t, RABBITMQ);
  const provide = async (peer) => {
    const answer = await managementNode(peer);
    const [declared, bound] = [await answer(201, QUEUE), await answer(204)];
    t.has(declared.body, { exclusive: true, auto_delete: true });
    t.has(bound.body, { source: "amq.topic", binding_key: "news" });
    return { answer, address: declared.to };
  };
  const opening = connection.openReceiver({ topic: "news" });
  const { address } = await provide(peer);
  const [receiver, link] = await opened(peer, opening);
  t.equal(link.theirs.source.address, address);
  peer.cut();
  const second = await next();
  const again = await provide(second);
  const relinked = await second.answerAttach();
  t.equal(relinked.theirs.source.address, again.address);
  await relinked.credited();
  second.answerCloses();
  const closing = receiver.close();
  await again.answer(200, [{ arguments: {}, location: "/it" }]);
  t.strictSame(second.received("detach"), []);
  await again.answer(204);
  await closing;
});
