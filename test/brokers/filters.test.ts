import t from "tap";
import { RABBITMQ, managementNode, opened, scripted } from "./scripted.js";

const filtersOf = ({ theirs }) =>
  Object.entries(theirs.source.filter).map(([key, { descriptor, value }]) => [key, descriptor.value, value]);

await t.test("filters travel under Apache's descriptors, and users' text stays text", async (t) => {
  const { connection, peer } = await scripted(t);
  const matchProperties = { 'a" OR "b': "x' OR '1'='1", n: 5n, paid: true };
  const options = { selector: "a = 1 OR b = 2", matchProperties, noLocal: true, subjectPattern: "a.*" };
  const [, link] = await opened(peer, connection.openReceiver({ topic: "news" }, options));
  t.strictSame(filtersOf(link), [
    [
      "jms-selector",
      0x468c00000004n,
      `(a = 1 OR b = 2) AND ("a"" OR ""b" = 'x'' OR ''1''=''1') AND ("n" = 5) AND ("paid" = TRUE)`,
    ],
    ["no-local", 0x468c00000003n, []],
    ["subject-pattern", 0x468c00000001n, "a.*"],
  ]);
});

await t.test("an answer that leaves out what was asked fails the opening, and no credit is given", async (t) => {
  const bare = { kind: "source", address: "jobs" };
  for (const [options, source, message] of [
    [{ selector: "a = 1" }, bare, /"jms-selector" was not applied/],
    [{ selector: "a = 1" }, undefined, /"jms-selector" was not applied/],
    [{ source: { filter: { own: "x" } } }, bare, /"own" was not applied/],
    [{ browse: true }, { ...bare, distributionMode: "move" }, /would take the messages/],
  ]) {
    const { connection, peer } = await scripted(t);
    await t.rejects(opened(peer, connection.openReceiver("jobs", options), { source }), {
      code: "unsupported",
      message,
    });
    await peer.expect("detach");
    t.strictSame(
      peer.received("flow").filter(({ linkCredit }) => linkCredit > 0),
      [],
    );
  }
});

await t.test("a filter that is dropped when the link recovers ends the link", async (t) => {
  const { connection, peer, next } = await scripted(t);
  const [receiver] = await opened(peer, connection.openReceiver("jobs", { selector: "a = 1" }));
  peer.cut();
  await (await next()).answerAttach({ source: { kind: "source", address: "jobs" } });
  await t.rejects(receiver.receive(), { code: "unsupported" });
});

await t.test("RabbitMQ's echo proves nothing, so the queue's type is asked for", async (t) => {
  const { connection, peer } = await scripted(t, RABBITMQ);
  const options = { matchProperties: { tag: "&p:x" } };
  const refused = t.rejects(connection.openReceiver({ queue: "q" }, options), {
    code: "unsupported",
    message: /stream/,
  });
  const answer = await managementNode(peer);
  await answer(200, { type: "classic" });
  await refused;
  const opening = connection.openReceiver({ queue: "q" }, options);
  await answer(200, { type: "stream" });
  const [, link] = await opened(peer, opening);
  t.strictSame(filtersOf(link), [["application-properties-filter", 0x174n, { tag: "&&p:x" }]]);
});

await t.test("a filter that would match everything by mistake is refused", async (t) => {
  const { connection } = await scripted(t);
  for (const options of [
    { selector: "" },
    { matchProperties: {} },
    { matchProperties: { a: undefined } },
    { matchProperties: new Map([["a", 1]]) },
  ]) {
    await t.rejects(connection.openReceiver("jobs", options), { code: "invalid-argument" });
  }
});
