// Linkwire's broker, listener and client under the whole suite, through the command as anybody would run it.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { listen } from "linkwire";
import tap from "tap";
import { matches, parseCaseList } from "../../conformance/selection.js";
import { CASES } from "../../conformance/cases/cases.js";
import { ROOT } from "../../tools/peers/cache.js";
import { Child } from "../../tools/peers/child.js";
import { startLinkwire } from "../../tools/peers/linkwire.js";
import { MAIN } from "../cli/command.js";
import { watchdog } from "../support/scenario.js";

/** Low enough for the cases that go past a limit. */
const LIMITS = { maxMessageBytes: 2 ** 20, idleTimeoutMs: 4000 };

const listFile = (name) => join(ROOT, "test/conformance", name);

async function expectConformance(t, skipsFile, ...args) {
  const options = [
    "--format",
    "json",
    "--strict",
    "--known-failures",
    listFile("known-failures.txt"),
    "--log-level",
    "warn",
  ];
  // Node would read the machine's authorities anew for each start of the client.
  const child = new Child([process.execPath, MAIN, "conformance", ...args, ...options], {
    env: { NODE_EXTRA_CA_CERTS: "" },
  });
  const status = await child.exited;
  const lines = [];
  while (lines.at(-1) !== "}") lines.push(await child.line());
  const { cases, durationMs, passed } = JSON.parse(lines.join("\n"));

  const having = (wanted) => cases.filter((result) => result.status === wanted).map(({ id }) => id);
  const listed = (name) => {
    const patterns = parseCaseList(readFileSync(listFile(name)), CASES);
    return cases.map(({ id }) => id).filter((id) => patterns.some((pattern) => matches(pattern, id)));
  };
  t.strictSame(
    cases.filter(({ status, known }) => status === "failed" && !known),
    [],
    "nothing else fails",
  );
  t.strictSame(having("failed"), listed("known-failures.txt"), "each deviation still shows");
  t.strictSame(having("skipped"), listed(skipsFile), "the skips are those listed");
  t.equal(status, 0);
  t.ok(passed >= 200, `${passed} passed`);
  t.ok(durationMs < 60_000, `it took ${durationMs} ms`);
}

// Against a server the runner mostly waits, so those two run side by side.
tap.jobs = 2;

tap.test("the broker", async (t) => {
  await using broker = await startLinkwire({ limits: LIMITS });
  await expectConformance(t, "skips-broker.txt", broker.url);
});

tap.test("a listener", async (t) => {
  const scram = (user) => (user === "tester" ? "secret" : undefined);
  await using peer = await listen({ port: 0, ...LIMITS, scram, logger: watchdog(t) });
  await expectConformance(t, "skips-listener.txt", peer.url.replace("//", "//tester:secret@"));
});

tap.test("the client", (t) =>
  expectConformance(t, "skips-client.txt", "--listen", "amqp://127.0.0.1:0", "--adapter", "linkwire"),
);
