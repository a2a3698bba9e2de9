import { readFileSync } from "node:fs";
import { connect } from "linkwire";
import { amqp, check, dialPeer, listenPeer, protocolHeader, runConformance, skip } from "linkwire/conformance";
import tap from "tap";
import { startPeer } from "../test/support/scenario.js";
import { RULES_PAGE, rulesPage } from "../tools/conformance/rules-page.js";
import { CASES } from "./cases/cases.js";
import { KEYWORDS, UNSHOWABLE } from "./keywords.js";
import { decode } from "./peer/decode.js";
import { chooseMechanism } from "./peer/login.js";
import { hex } from "./peer/values.js";
import { matches, parseCaseList } from "./selection.js";

tap.test("each of the standard's keywords has cases, or else a reason", async (t) => {
  t.equal(KEYWORDS.length, 235);
  const covered = new Set(CASES.flatMap(({ covers = [] }) => covers));
  t.strictSame([...covered, ...UNSHOWABLE.flatMap(({ keywords }) => keywords)].sort(), KEYWORDS.toSorted());
  const onlyByShould = [...covered].filter(
    (keyword) => !CASES.some(({ covers, level }) => level === "MUST" && covers?.includes(keyword)),
  );
  t.strictSame(onlyByShould, []);
  t.equal(new Set(CASES.map(({ id }) => id)).size, CASES.length);
  t.equal(readFileSync(RULES_PAGE, "utf8"), rulesPage(), "the page is as `npm run conformance:rules` writes it");
});

tap.test("the peer's reader refuses what is malformed, in bounded time", async (t) => {
  for (const [bytes, complaint] of [
    ["21", /unknown format code/],
    ["b0 ffffffff 00", /past its end/],
    ["c0 03 01 40 40", /size and count/],
    ["c1 02 01 40", /no value/],
    ["a1 01 ff", /UTF-8/],
    ["00".repeat(1000), /nested/],
    ["f0 00000005 ffffffff 40", /more than 1000000/],
  ]) {
    t.throws(() => decode(hex(bytes)), complaint);
  }
});

tap.test("a list of cases is read however it was saved", async (t) => {
  const text = "# mine\r\n\r\n\tcredit/*  # later\r\nopen/comes-first";
  const utf16 = Buffer.from(`\ufeff${text}`, "utf16le");
  for (const bytes of [Buffer.from(text), Buffer.from(`\ufeff${text}`), utf16, Buffer.from(utf16).swap16()]) {
    t.strictSame(parseCaseList(bytes, CASES), ["credit/*", "open/comes-first"]);
  }
  t.throws(() => parseCaseList(Buffer.from("type/*\nopen/frist"), CASES), /Line 2 names no case: "open\/frist"/);
  t.strictSame(
    ["*", "a*c", "*b*", "a*b*bc", "ab", "*.*"].map((pattern) => matches(pattern, "abc")),
    [true, true, true, false, false, false],
  );
});

tap.test("a scripted server shows how an application takes a broken frame", async (t) => {
  await using listener = await listenPeer();
  const connecting = connect(listener.url, { sasl: false, reconnect: false });
  const peer = await listener.accept();
  await peer.expect("protocol-header");
  peer.write(protocolHeader());
  t.equal(typeof (await peer.expect("open")).containerId, "string");
  peer.send({ kind: "open", containerId: "scripted" });
  const connection = await connecting;
  peer.send({ kind: "begin", nextOutgoingId: amqp.string("not a number") });
  t.match(await peer.expect("close"), { error: { condition: "amqp:decode-error" } });
  t.match(await connection.closed, { code: "protocol-error" });
  await t.rejects(peer.expect("begin"), /Expected the frame begin, but got close/);
  t.throws(() => peer.send({ kind: "begin", window: 1 }), /no field "window"/);
});

tap.test("the peer logs in with SCRAM, and its transcript hides that", async (t) => {
  const { url } = await startPeer(t, { scram: () => "pencil" });
  await t.rejects(dialPeer(url, { timeout: 1 }), /no option "timeout"/);
  using peer = await dialPeer(url);
  const { name, initialResponse, respond } = chooseMechanism(["SCRAM-SHA-256"], {
    username: "a,b",
    password: "pencil",
  });
  peer.write(protocolHeader(3));
  peer.send({ kind: "sasl-init", mechanism: name, initialResponse });
  peer.send({ kind: "sasl-response", response: respond((await peer.expect("sasl-challenge")).challenge) });
  t.equal((await peer.expect("sasl-outcome")).code, 0);
  t.ok(peer.transcript.includes("-> sasl-response(response=(hidden))"));
});

tap.test("a user's own cases pass, fail and skip", async (t) => {
  const listener = await startPeer(t);
  const { url } = listener;
  const bodies = [];
  void (await listener.openReceiver("own")).consume(({ message }) => bodies.push(message.body));
  const own = (id, run) => ({ id, section: "9", level: "MUST", rule: id, run });
  const report = await runConformance(url, {
    addresses: ["own"],
    cases: [
      own("passes", async ({ sender }) => {
        const { peer, channel, handle, attach } = await sender();
        check(attach.target?.address === "own", "the node's address", attach);
        const payload = amqp.described(amqp.ulong(0x77), amqp.string("mine")).encoded;
        const deliveryTag = Buffer.of(1);
        peer.send({ kind: "transfer", handle, deliveryId: 0, deliveryTag, messageFormat: 0 }, { channel, payload });
        const { state } = await peer.expect("disposition");
        check(state?.kind === "accepted", "accepted", state);
      }),
      own("fails", async ({ open }) => check(false, "a miracle", await (await open()).expect("open"))),
      own("skips", async () => skip("no need")),
    ],
  });
  t.match(report, {
    ok: false,
    cases: [
      { status: "passed" },
      { status: "failed", expected: "a miracle", actual: /^open\(/, frames: [/-> header/] },
      { status: "skipped", reason: "no need" },
    ],
  });
  t.ok(bodies.includes("mine"));
  await t.rejects(runConformance(url, { address: "q" }), /no option "address"/);
});
