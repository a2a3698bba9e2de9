// `npm run conformance:others [-- NAME...]`: runs the suite against other implementations, and rewrites the tables in
// docs/conformance-results.md. With names, it runs only those, and takes the others' results from their last run.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { format, resolveConfig } from "prettier";
import { ROOT } from "../../tools/peers/cache.js";
import { CASES } from "../cases/cases.js";
import { runCases } from "../run.js";
import { TARGETS } from "./conformance-targets.js";

const PAGE = join(ROOT, "docs/conformance-results.md");
const MARK = "<!-- The command writes everything below. -->";
const REPORTS = join(ROOT, "coverage/conformance");

const reportFile = (name: string) => join(REPORTS, `${name.replace(" ", "-")}.json`);
const table = (head: string[], rows: unknown[][]) =>
  [head, head.map(() => "-"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");

async function runAgainst(name: string, cases, exclude?: string[]) {
  const { url, options, version, stop } = await TARGETS[name]();
  return { ...(await runCases(url, cases, { ...options, ...(exclude && { exclude }) }).finally(stop)), version };
}

mkdirSync(REPORTS, { recursive: true });
const names = Object.keys(TARGETS);
for (const name of process.argv.length > 2 ? process.argv.slice(2) : names) {
  if (!names.includes(name)) throw new Error(`Name any of: ${names.join(", ")}.`);
  const { version, cases, side, aborted } = await runAgainst(
    name,
    CASES.filter(({ runsLast }) => !runsLast),
  );
  if (aborted) throw new Error(`${name}: ${aborted}`);
  // Each of these gets an instance of its own, so that the harm done by one does not fail the next.
  for (const harmful of CASES.filter(
    ({ runsLast, only }) => runsLast && only !== (side === "server" ? "client" : "server"),
  )) {
    cases.push(...(await runAgainst(name, [harmful], [])).cases);
  }
  writeFileSync(reportFile(name), JSON.stringify({ version, cases }, undefined, 2));
  console.log(`${name}: ${cases.filter(({ status }) => status === "failed").length} of ${cases.length} cases failed.`);
}

const reports = names.map((name) => JSON.parse(readFileSync(reportFile(name), "utf8")));
const totals = reports.map(({ version, cases }, index) => {
  const count = (wanted: string) => cases.filter(({ status }) => status === wanted).length;
  const failed = (wanted: string) =>
    cases.filter(({ status, level }) => status === "failed" && level === wanted).length;
  return [names[index], version, cases.length, count("passed"), failed("MUST"), failed("SHOULD"), count("skipped")];
});

function failures(level: string): string {
  const rows = CASES.filter((candidate) => candidate.level === level).map(({ id, section }) => {
    const statuses = reports.map(({ cases }) => cases.find((result) => result.id === id)?.status);
    return [
      `\`${id}\``,
      section,
      ...statuses.map((status) => ({ passed: "ok", failed: "**fails**", skipped: "skip" })[status] ?? ""),
    ];
  });
  return table(
    ["Case", "Section", ...names],
    rows.filter((row) => row.includes("**fails**")),
  );
}

const page = [
  readFileSync(PAGE, "utf8").split(MARK)[0] + MARK,
  "## Totals",
  table(["Target", "Version", "Cases", "Passed", "Failed MUST", "Failed SHOULD", "Skipped"], totals),
  "## MUST cases that any of them fails",
  failures("MUST"),
  "## SHOULD cases that any of them fails",
  failures("SHOULD"),
].join("\n\n");
writeFileSync(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
