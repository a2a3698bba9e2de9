import { existsSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { Child, run } from "../../../tools/peers/child.js";

const moduleUrl = (path) => JSON.stringify(new URL(path, import.meta.url).href);
const script = (code) => [process.execPath, "--input-type=module", "--eval", code];

const isListening = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1", () => resolve(!!socket.destroy())).on("error", () => resolve(false));
  });

t.test("a missing toolchain is a skip with its reason, and a failure in CI", async (t) => {
  const test = script(`
    import t from "tap";
    import { withPeer } from ${moduleUrl("./with-peer.js")};
    import { requireTools } from ${moduleUrl("../../../tools/peers/toolchain.js")};
    await withPeer(t, "peer", () => requireTools({ name: "a rare tool", probe: ["false"] }), async () => {});`);
  t.match(await run(test, { env: { CI: "" } }), /^ok 1 - peer # SKIP needs a rare tool$/m);
  await t.rejects(run(test, { env: { CI: "true" } }), /not ok 1 - needs a rare tool/);
});

t.test("a killed test leaves no peer, no child of a peer and no folder", async (t) => {
  const server = `const server = require("net").createServer().listen(0, "127.0.0.1", () => console.log(server.address().port))`;
  await using test = new Child(
    script(`
      import { Child } from ${moduleUrl("../../../tools/peers/child.js")};
      import { createScratch } from ${moduleUrl("../../../tools/peers/cleanup.js")};
      const peer = new Child(["sh", "-c", '"$0" -e "$1" & wait', process.execPath, ${JSON.stringify(server)}]);
      console.log(JSON.stringify({ port: Number(await peer.line()), folder: createScratch("killed").path }));`),
  );
  const { port, folder } = JSON.parse(await test.line());
  t.ok(existsSync(folder));
  t.ok(await isListening(port));

  await test.stop("SIGKILL");
  for (let tries = 0; tries < 300 && existsSync(folder); tries++) await sleep(100);
  t.notOk(existsSync(folder));
  t.notOk(await isListening(port));
});

t.test("a peer that fails says why", async (t) => {
  await t.rejects(run(["sh", "-c", "echo out of cheese >&2; exit 3"]), /out of cheese\n\(ended with 3\)/);
  await t.rejects(run(["linkwire-no-such-program"]), /ENOENT/);
  await t.rejects(new Child(["echo", "starting"]).line(/ready/), /ended before a line like \/ready\/:\nstarting/);
  await using silent = new Child(["cat"]);
  await t.rejects(silent.line(/ready/, { timeoutMs: 1 }), /no line like/);
});
