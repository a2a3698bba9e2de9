import { counts, type Report, type Result } from "../result.js";
import { summaryOf, titleOf } from "./text.js";

function testPoint(result: Result, number: number, strict: boolean): string[] {
  const { id, section, level, rule, status, reason, known, expected, actual, frames = [] } = result;
  if (status !== "failed") return [`ok ${number} - ${id}${status === "skipped" ? ` # SKIP ${reason}` : ""}`];
  const excuse = counts(result, strict) ? "" : ` # TODO ${known ? "known failure" : "SHOULD"}`;
  // JSON's strings are YAML's too.
  const fields = Object.entries({ section, level, rule, expected, actual }).map(
    ([name, value]) => `${name}: ${JSON.stringify(value)}`,
  );
  const yaml = ["---", ...fields, "frames:", ...frames.map((line) => `  - ${JSON.stringify(line)}`), "..."];
  return [`not ok ${number} - ${id}${excuse}`, ...yaml.map((line) => `  ${line}`)];
}

export function toTap(report: Report): string[] {
  const { cases, strict, aborted } = report;
  return [
    "TAP version 13",
    `1..${cases.length}`,
    `# ${titleOf(report)}`,
    ...cases.flatMap((result, index) => testPoint(result, index + 1, strict)),
    ...summaryOf(report).map((line) => `# ${line}`),
    ...(aborted === undefined ? [] : [`Bail out! ${aborted}`]),
  ];
}
