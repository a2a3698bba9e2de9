// Runs the whole suite through the command, as anybody would, and holds the result against the lists beside this file.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CASES } from "../../conformance/cases/cases.js";
import { matches, parseCaseList } from "../../conformance/selection.js";
import { ROOT } from "../../tools/peers/cache.js";
import { Child } from "../../tools/peers/child.js";
import { MAIN } from "../cli/command.js";

/** Low enough for the cases that go past a limit. */
export const LIMITS = { maxMessageBytes: 2 ** 20, idleTimeoutMs: 4000 };

const listFile = (name) => join(ROOT, "test/conformance", name);

export async function expectConformance(t, skipsFile, ...args) {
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
