import { once } from "node:events";
import { Readable } from "node:stream";
import amqplib from "amqplib";
import t from "tap";
import { BenchRun } from "../../src/cli/bench-run.js";
import { decode } from "../../src/cli/decode.js";
import { FramePrinter } from "../../src/cli/frames/frame-printer.js";
import { traceTo } from "../../src/cli/frames/trace.js";
import { formatTable } from "../../src/cli/table.js";
import { ALL, startManaged } from "../broker/http-client.js";
import { startBroker } from "../broker/start.js";
import { connectTo } from "../support/scenario.js";
import { run, startPeer } from "./command.js";

const users = [{ name: "ann", password: "hunter2", permissions: [{ virtualHost: "/", ...ALL }] }];

async function decoded(text) {
  const lines = [];
  for await (const some of decode(Readable.from([Buffer.from(text)]))) lines.push(...some);
  return lines;
}

t.test("a trace shows both protocols, and neither secrets nor control characters", async (t) => {
  let text = "";
  const broker = await startBroker(t, { users, wiretap: traceTo({ write: (lines) => (text += lines) }) });
  const url = broker.url.replace("//", "//ann:hunter2@");
  const old = await amqplib.connect(url);
  const channel = await old.createChannel();
  await channel.assertQueue("q");
  channel.sendToQueue("q", Buffer.from("red\x1b[31m"), { headers: { "k\x9b": 1 } });
  await channel.checkQueue("q");
  await old.close();
  const sender = await (await connectTo(t, url, { sasl: ["PLAIN"], maxFrameBytes: 512 })).openSender("q");
  await sender.send({ subject: "a\nb\u202e", body: "x".repeat(300_000) });
  await sender.send({ applicationProperties: { operation: "put-token" }, body: "hunter2".repeat(30_000) });
  for (const expected of [
    / #1 <- \[0\] connection.start-ok .* mechanism="PLAIN" response=\(hidden\)/,
    /content-header body-size=8 headers=\{"k\\u009b": byte\(1\)\}/,
    /content-body b"red\\u001b\[31m"/,
    / #2 <- sasl-init mechanism=:PLAIN initial-response=\(hidden\)/,
    /-> sasl-outcome code=ok/,
    /attach .*role=sender .*target=target\(address="q"/,
    /properties subject="a\\nb\\u202e"\n.* amqp-value "x{200}"… \(300000 bytes\)/,
    /amqp-value \(hidden\)/,
    /disposition role=receiver .*state=accepted/,
  ]) {
    t.match(text, expected);
  }
  t.notMatch(text, /hunter2|68756e74657232|(?!\n)\p{Cc}| ! /u);
});

const BYTES = Buffer.from(
  "414d5150000100000000001402000000005310c00701a10461622063" + "0000000c0200000000531845",
  "hex",
);
const FRAMES = ["protocol-header AMQP 1.0 without SASL", '[0] open container-id="ab c"', "[0] close"];

t.test("decode reads the forms that tools write", async (t) => {
  const xxd = `00000000: 414d 5150 0001 0000 0000 0014 0200 0000  AMQP............
00000010: 0053 10c0 0701 a104 6162 2063 0000 000c  .S......ab c....
00000020: 0200 0000 0053 1845                      .....S.E\n`;
  const hexdump = `00000000  41 4d 51 50 00 01 00 00  00 00 00 14 02 00 00 00  |AMQP............|
00000010  00 53 10 c0 07 01 a1 04  61 62 20 63 00 00 00 0c  |.S......ab c....|
00000020  02 00 00 00 00 53 18 45                           |.....S.E|
00000028\n`;
  for (const form of [BYTES, BYTES.toString("hex"), xxd, hexdump, `\ufeff${hexdump.replaceAll("\n", "\r\n")}`]) {
    t.same(await decoded(form), FRAMES);
  }
  const wireshark = `00000000  41 4d 51 50 00 00 09 01                            AMQP....
    00000000  08 00 00 00 00 00 00 ce                            ........\n`;
  t.same(await decoded(wireshark), ["-> protocol-header AMQP 0-9-1", "<- heartbeat"]);
  await t.rejects(decoded(xxd.replace(/^00000010.*\n/m, "")), /Line 2 has the offset 00000020/);
  await t.rejects(decoded(BYTES.subarray(0, -2)), /frame at byte 28 ends after 10 bytes of its 12/);
  await t.rejects(decoded(Buffer.from(xxd, "utf16le")), /UTF-16/);
  await t.rejects(decoded("hello"), /Line 1 is not hex/);
});

t.test("frames may be cut anywhere, and no damage makes the printer throw", async (t) => {
  const printer = new FramePrinter();
  t.same(
    [...BYTES].flatMap((byte) => printer.read(Uint8Array.of(byte))),
    FRAMES,
  );
  t.doesNotThrow(() => {
    for (const at of BYTES.keys()) for (const byte of [0, 1, 0x53, 0xff]) new FramePrinter().read(BYTES.with(at, byte));
  });
});

t.test("a table's cells stay on their line", async (t) => {
  t.same(
    formatTable(
      ["A", "N"],
      [
        ["x\n\x1b", 5],
        ["", 10],
      ],
    ),
    ["A             N", '"x\\n\\u001b"   5', '""           10'],
  );
});

t.test("request writes replies, and names the line that failed", async (t) => {
  const peer = await startPeer(t);
  await peer.respond("up", ({ body }) =>
    body === "bad" ? Promise.reject(new Error("no")) : { body: body.toUpperCase() },
  );
  t.match(await run(t, ["request", peer.url, "up", "--trace"], { input: "a\r\nbad\nc\n" }), {
    code: 1,
    stdout: /^A\n$/,
    stderr: /-> +amqp-value "a"[^]*Line 2 failed: The responder failed/,
  });
});

t.test("bench keeps to its rate, and leaves other people's messages alone", async (t) => {
  const broker = await startBroker(t);
  const result = JSON.parse((await run(t, ["bench", broker.url, "--count", "51", "--rate", "250", "--json"])).stdout);
  t.equal(result.messages, 51);
  t.ok(result.elapsedMs >= 200 && result.latencyMs.received.p50 > 0);
  await (await broker.openSender("jobs")).send({ body: "mine" });
  const [sender, receiver] = [await broker.openSender("jobs"), await broker.openReceiver("jobs")];
  const bench = new BenchRun({ count: 1, sizeBytes: 16, inFlight: 1 });
  await t.rejects(bench.run(sender, receiver, new AbortController().signal, 10_000), /did not send/);
  await receiver.close();
  t.equal((await (await broker.openReceiver("jobs")).receive()).message.body, "mine");
});

t.test("the management commands", async (t) => {
  const { broker, get } = await startManaged(t);
  const env = { LINKWIRE_HTTP_URL: broker.httpUrl, LINKWIRE_NEW_PASSWORD: "" };
  const input = `\ufeff${JSON.stringify({
    queues: [{ name: "a/b", vhost: "/" }],
    bindings: [{ source: "amq.topic", vhost: "/", destination: "a/b", destination_type: "queue", routing_key: "x.#" }],
    parameters: [{ component: "shovel", vhost: "/", name: "mover", value: {} }],
  })}\r\n`;
  t.match(await run(t, ["definitions", "import", "-"], { env, input }), { code: 0, stdout: /mover/ });
  t.match(await run(t, ["bindings", "delete", "amq.topic", "a/b", "--routing-key", "x.#"], { env }), { code: 0 });
  t.same(await get("/api/exchanges/%2F/amq.topic/bindings/source"), []);
  const { node } = await get("/api/overview");
  const cells = async (command) => (await run(t, [command], { env })).stdout.split("\n")[1].split(/  +/);
  t.same(await cells("queues"), ["/", "a/b", "0", "0", "0", node, "true", "-"]);
  t.match(await cells("members"), [node, "running", "1", "0", /./, broker.url]);
  t.match(await run(t, ["users", "add", "ann", "--administrator"], { env, input: "pass word\r\n" }), { code: 0 });
  const login = { LINKWIRE_HTTP_URL: broker.httpUrl.replace("//", "//ann@"), LINKWIRE_PASSWORD: "pass word" };
  t.match(await run(t, ["users"], { env: login }), { code: 0, stdout: /^NAME +TAGS\nann +\["administrator"\]\n$/ });
});

t.test("users revoke and users delete close the user's connections", async (t) => {
  const root = { name: "root", password: "100%", roles: ["administrator"] };
  const { broker } = await startManaged(t, { users: [root, ...users, { ...users[0], name: "bob" }] });
  const env = { LINKWIRE_HTTP_URL: broker.httpUrl.replace("//", "//root@"), LINKWIRE_PASSWORD: root.password };
  for (const [verb, name, refusal] of [
    ["revoke", "ann", /ConnectionClose/],
    ["delete", "bob", /ACCESS.REFUSED/],
  ]) {
    const url = broker.url.replace("//", `//${name}:hunter2@`);
    const ended = once(await amqplib.connect(url), "close");
    t.match(await run(t, ["users", verb, name], { env }), { code: 0 });
    t.match(await ended, [{ code: 320 }]);
    await t.rejects(amqplib.connect(url), refusal);
  }
  t.match(await run(t, ["users", "--url", broker.httpUrl.replace("//", "//root:100%@")]), { code: 2, stderr: /%25/ });
  t.match(await run(t, ["queues", "--virtual-host", ""], { env }), { code: 2, stderr: /cannot be used over HTTP/ });
});
