import { counts, type Report, type Result } from "../result.js";
import { escapeMarkup } from "./markup.js";
import { detailsOf, titleOf } from "./text.js";

const seconds = (ms: number): string => (ms / 1000).toFixed(3);

/** JUnit knows no warnings, so a failure that does not fail the run is a skip with the details as its output. */
function testCase(result: Result, strict: boolean): string {
  const { id, section, level, rule, status, reason, known, durationMs } = result;
  const start = `<testcase classname="${escapeMarkup(section)}" name="${escapeMarkup(id)}" time="${seconds(durationMs)}">`;
  if (status === "passed") return `${start}</testcase>`;
  if (status === "skipped") return `${start}<skipped message="${escapeMarkup(reason!)}"/></testcase>`;
  const details = escapeMarkup(detailsOf(result).join("\n"));
  const body = counts(result, strict)
    ? `<failure type="${level}" message="${escapeMarkup(rule)}">${details}</failure>`
    : `<skipped message="${known ? "known failure" : "failed SHOULD"}: ${escapeMarkup(rule)}"/><system-out>${details}</system-out>`;
  return `${start}${body}</testcase>`;
}

export function toJUnit(report: Report): string[] {
  const { cases, strict, aborted, passed, durationMs } = report;
  const failures = cases.filter((result) => counts(result, strict)).length;
  const errors =
    aborted === undefined
      ? []
      : [`<testcase classname="run" name="run"><error message="${escapeMarkup(aborted)}"/></testcase>`];
  const totals =
    `tests="${cases.length + errors.length}" failures="${failures}" errors="${errors.length}" ` +
    `skipped="${cases.length - passed - failures}" time="${seconds(durationMs)}"`;
  return [
    `<?xml version="1.0" encoding="UTF-8"?>`,
    `<testsuites ${totals}>`,
    `<testsuite name="${escapeMarkup(titleOf(report))}" ${totals}>`,
    ...cases.map((result) => testCase(result, strict)),
    ...errors,
    "</testsuite>",
    "</testsuites>",
  ];
}
