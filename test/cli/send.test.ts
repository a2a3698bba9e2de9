import t from "tap";
import { run, start, startPeer } from "./command.js";

t.jobs = 4;

/** A peer whose handler gives each delivery on "jobs" its outcome. */
async function receiving(t, handler = () => {}, options = {}) {
  const peer = await startPeer(t);
  const bodies = [];
  const receiver = await peer.openReceiver("jobs");
  void receiver.consume((delivery) => (bodies.push(delivery.message.body), handler(delivery)), options);
  return { peer, url: peer.url, bodies };
}

t.test("lines arrive in order, however Windows saved them", async (t) => {
  const { url, bodies } = await receiving(t);
  const lines = ["é", "", ...Array.from({ length: 3000 }, (_, index) => `line ${index}`)];
  t.has(await run(t, ["send", url, "jobs"], { input: `\ufeff${lines.join("\r\n")}` }), { code: 0, stdout: "" });
  t.strictSame(bodies, lines);
});

t.test("arguments are sent in place of standard input, also at most once", async (t) => {
  const peer = await startPeer(t);
  const receiver = await peer.openReceiver("jobs");
  const { ended } = start(t, ["send", "--guarantee", "at-most-once", peer.url, "jobs", "--", "a\nb", "-1"]);
  const batch = await receiver.receiveBatch({ max: 2 });
  t.strictSame(
    batch.map(({ message }) => message.body),
    ["a\nb", "-1"],
  );
  t.has(await ended, { code: 0 });
});

t.test("it names the first line that was not accepted, without waiting for more input", async (t) => {
  const { url } = await receiving(t, (delivery) => {
    if (delivery.message.body === "bad") void delivery.reject({ condition: "app:bad", description: "no\x1b[2J" });
  });
  const { child, ended } = start(t, ["send", url, "jobs", "--log-format", "text"]);
  child.stdin.write("good\nbad\ngood\nbad\n");
  const { code, stderr } = await ended;
  t.equal(code, 1);
  t.match(
    stderr,
    "error: Line 2 was not accepted: The receiver rejected it (app:bad: no\\u001b[2J). All before it were",
  );
});

t.test("a bad line stops it there, after the lines before it are accepted", async (t) => {
  const { url, bodies } = await receiving(t);
  const { code, stderr } = await run(t, ["send", "--json", url, "jobs"], {
    input: '{"body":1}\n\n{"boddy":2}\n{"body":3}\n',
  });
  t.equal(code, 1);
  t.match(stderr, /Line 3 was not accepted: .*boddy.* All before it were accepted\."/);
  t.strictSame(bodies, [1]);
});

t.test("it reads no further than the receiver has room, and says on a signal where it stopped", async (t) => {
  const peer = await startPeer(t);
  const receiver = await peer.openReceiver("jobs", { credit: 1 });
  const { child, ended } = start(t, ["send", peer.url, "jobs"], { input: `${"x".repeat(999)}\n`.repeat(50_000) });
  await (await receiver.receive()).accept();
  const held = await receiver.receive();
  child.kill("SIGINT");
  await held.accept();
  void peer.close();
  const { code, stderr } = await ended;
  t.equal(code, 1);
  t.match(stderr, /Line 3 was not accepted/);
  t.notOk(child.stdin.writableFinished, "most of the input was never read");
});

t.test("--timeout-ms bounds the wait for a receiver", async (t) => {
  const { url } = await startPeer(t);
  t.match(await run(t, ["send", url, "nobody", "a", "--timeout-ms", "20"]), {
    code: 1,
    stderr: /Message 1 was not accepted: .*within 20 ms/,
  });
});
