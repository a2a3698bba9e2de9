// Rewrites the tables in docs/interoperability.md from what the last `npm run test:interop` recorded.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { format, resolveConfig } from "prettier";
import { ROOT } from "../../../tools/peers/cache.js";
import { FINDINGS, type Finding } from "./record.js";

const PAGE = join(ROOT, "docs/interoperability.md");
const MARK = "<!-- The test run writes everything below. -->";
const CELLS = { passed: "yes", refused: "clear error", failed: "**failed**" };

const findings: Finding[] = readdirSync(FINDINGS)
  .flatMap((file) => readFileSync(join(FINDINGS, file), "utf8").trim().split("\n"))
  .map((line) => JSON.parse(line))
  .sort((a, b) => a.peer.localeCompare(b.peer));

const distinct = (values: string[]) => [...new Set(values)];
const table = (head: string[], rows: string[][]) =>
  [head, head.map(() => "-"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");

const scenarios = findings.filter(({ scenario }) => scenario);
const label = ({ peer, version }: Finding) => `${peer} ${version}`;
const brokers = distinct(scenarios.map(label));
const matrix = distinct(scenarios.map(({ what }) => what)).map((what) => {
  const cell = (broker: string) => scenarios.find((finding) => finding.what === what && label(finding) === broker);
  return [what, ...brokers.map((broker) => CELLS[cell(broker)?.result] ?? "not run")];
});
const tests = findings
  .filter(({ scenario }) => !scenario)
  .map(({ peer, version, what, result }) => [peer, version, what === peer ? "its whole suite" : what, CELLS[result]]);

const page = [
  readFileSync(PAGE, "utf8").split(MARK)[0] + MARK,
  "## Peers",
  table(["Peer", "Version", "Test", "Passed"], tests),
  "## Broker scenarios",
  table(["Scenario", ...brokers], matrix),
].join("\n\n");
writeFileSync(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
