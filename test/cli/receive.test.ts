import { once } from "node:events";
import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { run, start, startPeer } from "./command.js";

t.jobs = 4;

/** A peer that offers these bodies on "jobs". `outcomes` closes it, and gives what became of each. */
async function offering(t, bodies) {
  const peer = await startPeer(t);
  const sender = await peer.openSender("jobs");
  const sends = bodies.map((body) =>
    sender.send({ body }).then(
      () => "accepted",
      (error) => error.code,
    ),
  );
  const outcomes = () => peer.close({ timeoutMs: 0 }).then(() => Promise.all(sends));
  return { url: peer.url, sends, outcomes };
}

t.test("--count takes that many and no more", async (t) => {
  const { url, outcomes } = await offering(t, ["a", "b\nc", Uint8Array.of(255), "d", "e"]);
  t.has(await run(t, ["receive", url, "jobs", "--count", "3", "--credit", "2"]), {
    code: 0,
    stdout: 'a\n{"$string":"b\\nc"}\n{"$binary":"/w=="}\n',
  });
  t.has(await run(t, ["receive", url, "jobs", "--count", "2"]), { code: 0, stdout: "d\ne\n" });
  t.strictSame(await outcomes(), Array(5).fill("accepted"));
});

t.test("--idle-ms ends it when nothing comes", async (t) => {
  const { url } = await startPeer(t);
  t.has(await run(t, ["receive", url, "jobs", "--idle-ms", "20"]), { code: 0, stdout: "" });
});

t.test("on a signal, exactly what is in the file has been accepted", async (t) => {
  const bodies = Array.from({ length: 20_000 }, (_, index) => String(index));
  const { url, sends, outcomes } = await offering(t, bodies);
  const path = join(t.testdir(), "out.txt");
  const stdout = openSync(path, "w");
  const { child, ended } = start(t, ["receive", url, "jobs", "--credit", "10"], { stdout });
  closeSync(stdout);
  await sends[100];
  child.kill("SIGTERM");
  t.has(await ended, { code: 0 });
  const results = await outcomes();
  const accepted = bodies.filter((_, index) => results[index] === "accepted");
  t.equal(readFileSync(path, "utf8"), `${accepted.join("\n")}\n`);
});

t.test("a closed pipe ends it, and the message is not accepted", async (t) => {
  const { url, sends } = await offering(t, ["a"]);
  const { child, ended } = start(t, ["receive", url, "jobs"], { stdout: "unread" });
  child.stdout.destroy();
  t.has(await ended, { code: 0 });
  t.equal(await sends[0], "released");
});

t.test("a signal ends it even while its reader is stuck", async (t) => {
  const { url, sends } = await offering(t, ["x".repeat(2 ** 22)]);
  const { child } = start(t, ["receive", url, "jobs"], { stdout: "unread" });
  await once(child.stdout, "readable");
  child.stdout.on("readable", () => {});
  child.kill("SIGINT");
  t.equal(await sends[0], "released");
  t.equal(child.exitCode ?? (await once(child, "exit"))[0], 0);
  child.stdout.destroy();
});

t.test("a full disk is a failure, and the message is not accepted", { skip: !existsSync("/dev/full") }, async (t) => {
  const { url, sends } = await offering(t, ["a"]);
  const stdout = openSync("/dev/full", "w");
  t.match(await run(t, ["receive", url, "jobs"], { stdout }), { code: 1, stderr: /ENOSPC/ });
  closeSync(stdout);
  t.equal(await sends[0], "released");
});
