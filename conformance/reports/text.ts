import { counts, type Report, type Result } from "../result.js";

/** One word for a result. A failure that does not fail the run has a quieter one. */
export function verdictOf(result: Result, strict: boolean): "ok" | "skip" | "FAIL" | "known" | "warn" {
  if (result.status !== "failed") return result.status === "passed" ? "ok" : "skip";
  return counts(result, strict) ? "FAIL" : result.known ? "known" : "warn";
}

export function titleOf({ target, product, side }: Report): string {
  return `AMQP 1.0 conformance of the ${side} ${target}${product === undefined ? "" : ` (${product})`}`;
}

export function detailsOf({ expected, actual, frames = [] }: Result): string[] {
  return [`expected: ${expected}`, `actual:   ${actual}`, ...frames];
}

export function summaryOf({ cases, passed, failed, skipped, aborted, durationMs }: Report): string[] {
  const failures = cases.filter(({ status }) => status === "failed");
  const count = (label: string, takes: (result: Result) => unknown): string[] =>
    failures.some(takes) ? [`${failures.filter(takes).length} ${label}`] : [];
  const kinds = [
    ...count("MUST", ({ level, known }) => level === "MUST" && !known),
    ...count("SHOULD", ({ level, known }) => level === "SHOULD" && !known),
    ...count("known", ({ known }) => known),
  ];
  const stale = cases.filter(({ status, known }) => known && status === "passed").map(({ id }) => id);
  return [
    ...(stale.length > 0 ? [`Passed, though listed as known failures: ${stale.join(", ")}`] : []),
    ...(aborted === undefined ? [] : [`The run ended early. ${aborted}`]),
    `${cases.length} ${cases.length === 1 ? "case" : "cases"} in ${(durationMs / 1000).toFixed(1)} s: ${passed} passed, ` +
      `${failed} failed${failed > 0 ? ` (${kinds.join(", ")})` : ""}, ${skipped} skipped`,
  ];
}

export function toText(report: Report): string[] {
  const { cases, strict } = report;
  const rows = cases.map((result) => {
    const { id, section, level, reason } = result;
    const row = `${verdictOf(result, strict).padEnd(5)} ${section.padEnd(7)} ${level.padEnd(6)} ${id}`;
    return reason === undefined ? row : `${row}: ${reason}`;
  });
  const failures = cases
    .filter(({ status, known }) => status === "failed" && !known)
    .flatMap((result) => [
      "",
      `${verdictOf(result, strict)} ${result.id} (section ${result.section}, ${result.level})`,
      ...[`rule:     ${result.rule}`, ...detailsOf(result)].map((line) => `  ${line}`),
    ]);
  return [titleOf(report), "", ...rows, ...failures, "", ...summaryOf(report)];
}
