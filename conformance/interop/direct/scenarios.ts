// What Linkwire must do with any direct peer, in both of its roles.
import { createHash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { stream } from "linkwire";
import type { Test } from "tap";
import type { Program } from "../../../tools/peers/program.js";
import { LOGIN, pair, ROLES, type Settings } from "./pair.js";

const MIB = 1024 * 1024;
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const numbers = (count) => Array.from({ length: count }, (_, n) => String(n));

/** Sends more than any window of credit in each direction, and closes. */
export async function exchange(t: Test, { linkwire, other, sender, receiver }) {
  const texts = numbers(300).map((n) => `é${n}`);
  await (await sender("out")).sendAll(texts.map((body) => ({ body })));
  const arrived = await other.take(texts.length, "message");
  t.strictSame(
    arrived,
    texts.map((text) => ({ settled: false, text })),
    "ours arrive in order",
  );

  const inbox = await receiver("in");
  for (const text of texts) other.tell("send", { address: "in", text });
  const bodies = [];
  for await (const delivery of inbox) {
    await delivery.accept();
    if (bodies.push(delivery.message.body) === texts.length) break;
  }
  t.strictSame(bodies, texts, "theirs arrive in order");
  t.strictSame(
    await other.take(texts.length, "outcome"),
    texts.map(() => ({ outcome: "accepted", settled: true })),
  );

  if ("links" in linkwire) other.tell("close");
  else await linkwire.close();
  await t.resolves(other.next("closed"), "the connection closes with no error");
}

async function outcomes(t: Test, { other, sender, receiver }) {
  const outbox = await sender("outcomes-out");
  const outcomeOf = async (subject) => (await outbox.transfer({ subject, body: "" })).outcome();
  t.has(await outcomeOf("accepted"), { kind: "accepted" });
  const error = { condition: "example:invalid", description: "not today" };
  t.has(await outcomeOf("rejected"), { kind: "rejected", error });
  t.has(await outcomeOf("released"), { kind: "released" });
  const changes = { deliveryFailed: true, undeliverableHere: true, messageAnnotations: { "x-opt-reason": "busy" } };
  t.has(await outcomeOf("modified"), { kind: "modified", ...changes });
  await t.rejects(outbox.send({ subject: "rejected", body: "" }), { fate: "refused", ...error });
  await other.take(5, "message");

  const inbox = await receiver("outcomes-in");
  for (const [outcome, settle, details] of [
    ["accepted", (delivery) => delivery.accept()],
    ["rejected", (delivery) => delivery.reject(error), error],
    ["released", (delivery) => delivery.release()],
    [
      "modified",
      (delivery) => delivery.modify(changes),
      { failed: true, undeliverable: true, notes: changes.messageAnnotations },
    ],
  ]) {
    other.tell("send", { address: "outcomes-in", subject: outcome, text: "" });
    await settle(await inbox.receive());
    t.strictSame(await other.next("outcome"), { subject: outcome, outcome, settled: true, ...details });
  }
}

async function presettled(t: Test, { other, sender, receiver }) {
  await (await sender("settled-out", { settled: true })).sendAll(numbers(300).map((body) => ({ body })));
  t.strictSame(
    await other.take(300, "message"),
    numbers(300).map((text) => ({ settled: true, text })),
  );

  const inbox = await receiver("settled-in", { settled: true });
  for (const text of numbers(300)) other.tell("send", { address: "settled-in", text });
  const bodies = [];
  while (bodies.length < 300) bodies.push((await inbox.receive()).message.body);
  t.strictSame(bodies, numbers(300), "credit comes back with no outcome given");
}

async function settleSecond(t: Test, { other, sender, receiver }) {
  await (await sender("second-out", { second: true })).send({ body: "a" });
  t.strictSame(await other.next("message"), { settled: false, text: "a" });
  await t.resolves(other.next("settled"), "we settle once we have their outcome");

  const inbox = await receiver("second-in", { second: true });
  other.tell("send", { address: "second-in", text: "b" });
  await (await inbox.receive()).accept();
  t.strictSame(await other.next("outcome"), { outcome: "accepted", settled: false }, "we leave settling to them");
}

async function drain(t: Test, { other, sender, receiver }) {
  const outbox = await sender("drain-out", { credit: 0 });
  const sent = Promise.all(numbers(3).map((body) => outbox.send({ body })));
  other.tell("drain", { address: "drain-out", credit: 10 });
  await Promise.all([sent, other.next("drained")]);
  t.strictSame(
    (await other.take(3, "message")).map(({ text }) => text),
    numbers(3),
    "they drain us",
  );
  await t.rejects(outbox.send({ body: "late" }, { signal: AbortSignal.timeout(100) }), { fate: "not-sent" });

  const inbox = await receiver("drain-in", {}, { credit: "manual" });
  for (const text of numbers(3)) other.tell("send", { address: "drain-in", text });
  inbox.addCredit(10);
  const batch = await inbox.receiveBatch({ max: 3 });
  await inbox.drain();
  t.strictSame(
    batch.map(({ message }) => message.body),
    numbers(3),
    "we drain them",
  );
  other.tell("send", { address: "drain-in", text: "next" });
  inbox.addCredit(1);
  batch.push(await inbox.receive());
  t.equal(batch[3].message.body, "next", "and the counts still agree");
  for (const delivery of batch) await delivery.accept();
  await other.take(4, "outcome");
}

async function requests(t: Test, { linkwire, other, join }) {
  await join({ role: "sender", address: "ours" }, () =>
    linkwire.respond("ours", (request) => ({ body: `re: ${request.body}` })),
  );
  const listening = "links" in linkwire;
  if (listening) other.tell("link", { role: "receiver", address: null });
  if (listening) await other.next("ready");
  const replyTo = listening ? (await other.next("attached")).address : "replies";
  other.tell("send", { address: "ours", text: "hello", replyTo, messageId: "q1" });
  t.strictSame(await other.next("message"), { settled: false, correlationId: "q1", text: "re: hello" });

  const requester = await join({ role: "receiver", address: "theirs" }, () => linkwire.openRequester("theirs"));
  const replies = await Promise.all(numbers(50).map((n) => requester.request({ body: `q${n}` })));
  t.strictSame(
    replies.map(({ body }) => body),
    numbers(50).map((n) => `Q${n}`),
  );
}

async function smallFrames(t: Test, { other, sender, receiver, ours, theirs }) {
  const [inbox, outbox] = [await receiver("large-in"), await sender("large-out")];
  other.tell("send", { address: "large-in", size: 10 * MIB });
  const expected = { size: 10 * MIB, ...(await other.next("queued")) };
  const delivery = await inbox.receive();
  t.equal(sha256(delivery.message.body), expected.sha256, "it arrives whole");
  await delivery.accept();
  await outbox.send(delivery.message);
  t.has(await other.next("message"), expected, "and goes back whole");
  t.equal(ours.largestFrame, 512, "we fill frames to the limit");
  t.ok(theirs.largestFrame <= 512, `their largest frame has ${theirs.largestFrame} bytes`);
  t.ok(Math.min(ours.frames, theirs.frames) > (10 * MIB) / 512);
}

async function streams(t: Test, { other, sender, receiver }) {
  const chunks = Array.from({ length: 50 }, (_, n) => randomBytes(1 + n * 4000));
  const whole = Buffer.concat(chunks);
  await (await sender("sections")).send({ body: stream(chunks) });
  t.has(await other.next("message"), { size: whole.length, sha256: sha256(whole) }, "our stream arrives whole");

  const inbox = await receiver("stream-in", {}, { streaming: true, maxMessageBytes: MIB });
  other.tell("send", { address: "stream-in", subject: "large", size: 20 * MIB });
  const delivery = await inbox.receive();
  const pieces = [];
  for await (const piece of delivery.message.body) pieces.push(piece);
  await delivery.accept();
  t.equal(sha256(Buffer.concat(pieces)), (await other.next("queued")).sha256, "their message is read as a stream");
  t.ok(pieces.every(({ length }) => length <= MIB));
  t.has(await other.next("outcome"), { subject: "large", outcome: "accepted" });
}

async function heartbeats(t: Test, link) {
  // Five heartbeats take longer than either side would wait without them.
  const deadline = AbortSignal.timeout(30_000);
  while (Math.min(link.ours.emptyFrames, link.theirs.emptyFrames) < 5) await sleep(50, undefined, { signal: deadline });
  await exchange(t, link);
}

export async function scenarios(t: Test, program: Program, mechanisms: Settings["sasl"][], env?: Settings["env"]) {
  for (const role of ROLES) {
    await t.test(`Linkwire as the ${role}`, async (t) => {
      const run = (name, scenario, settings?: Settings) =>
        t.test(name, async (t) => scenario(t, await pair(t, program, role, { env, ...settings })));

      for (const sasl of [undefined, ...mechanisms]) {
        const login = async (t, link) => {
          t.strictSame(
            [link.ours.protocols, link.theirs.protocols],
            sasl
              ? [
                  [3, 0],
                  [3, 0],
                ]
              : [[0], [0]],
          );
          if (role === "listener" && sasl && sasl !== "ANONYMOUS") {
            t.has(link.logins, [{ mechanism: sasl, username: LOGIN.user }]);
          }
          await exchange(t, link);
        };
        await run(sasl ? `with SASL ${sasl}` : "without SASL", login, { sasl });
      }
      await run("every outcome", outcomes);
      await run("messages sent settled", presettled);
      await run("settle mode second", settleSecond);
      await run("drain", drain);
      await run("request and reply", requests);
      await run("10 MiB in frames of 512 bytes", smallFrames, { maxFrameBytes: 512 });
      await run("streams", streams);
      await run("heartbeats keep an idle connection open", heartbeats, { idleTimeoutMs: 2000 });
    });
  }
}
