import { Parser, type Result } from "tap-parser";
import { inspect } from "node:util";

export interface Totals {
  passed: number;
  failed: number;
  skipped: number;
}

/** One broken loop can fail thousands of assertions; the first few say enough. */
const FAILURES_SHOWN_PER_FILE = 5;

/** The source of a compiled test. */
function sourceOf(compiled: string): string {
  return compiled.replace(/^build\//, "").replace(/\.js$/, ".ts");
}

function indent(text: string): string {
  return text.trimEnd().replace(/^/gm, "      ");
}

function describe(failure: Result): string {
  const { diff, stack, source, at: _at, ...rest } = (failure.diag ?? {}) as Record<string, unknown>;
  if ("exitCode" in rest) return `    the process ended with ${String(rest.signal ?? rest.exitCode)}`;
  const others = Object.keys(rest).length > 0 ? inspect(rest, { depth: 4 }) : undefined;
  const details = [diff, others, source, stack].filter((text) => typeof text === "string");
  return `    failed: ${failure.fullname.replace(/^\S+ > /, "")}\n${indent(details.join("\n"))}`;
}

/**
 * Makes a stream that takes tap's output and prints a line for each test file, with its skips and failures.
 * Assertions are counted into `totals`. Text that is not TAP, such as the coverage table, passes through.
 */
export function createReport(files: readonly string[], totals: Totals): Parser {
  const parser = new Parser();
  const awaited = new Set(files);
  let passed = 0;
  let skips: Result[] = [];
  let failures: Result[] = [];

  function endFile(file: Result): void {
    // A file that crashed or timed out may have no failed assertion to show for it.
    if (!file.ok && failures.length === 0) failures.push(file);
    const seconds = ((file.time ?? 0) / 1000).toFixed(1);
    console.log(`${file.ok ? "ok  " : "FAIL"} ${sourceOf(file.name)} (${passed} passed, ${seconds} s)`);
    for (const { name, skip, todo } of skips) console.log(`    skipped: ${sourceOf(name)} (${skip || todo})`);
    for (const failure of failures.slice(0, FAILURES_SHOWN_PER_FILE)) console.log(describe(failure));
    const hidden = failures.length - FAILURES_SHOWN_PER_FILE;
    if (hidden > 0) console.log(`    and ${hidden} more: run \`node ${file.name}\` to see all`);

    totals.passed += passed;
    totals.failed += failures.length;
    totals.skipped += skips.length;
    [passed, skips, failures] = [0, [], []];
  }

  const isFile = (result: Result): boolean => result.fullname === result.name;
  parser.on("pass", (result: Result) => isFile(result) || passed++);
  parser.on("fail", (result: Result) => isFile(result) || failures.push(result));
  parser.on("skip", (result: Result) => isFile(result) || skips.push(result));
  parser.on("todo", (result: Result) => isFile(result) || skips.push(result));
  parser.on("assert", (file: Result) => {
    // tap reports a time-out a second time, in the place of a later file, whose result is then lost.
    if (!awaited.delete(file.name)) return;
    if (file.skip) skips.push(file);
    endFile(file);
  });
  parser.on("complete", () => {
    for (const file of awaited) console.log(`FAIL ${sourceOf(file)} (tap gave no result for it)`);
    totals.failed += awaited.size;
  });
  parser.on("bailout", (reason: string) => console.log(`Bailed out: ${reason}`));
  parser.on("extra", (text: string) => process.stdout.write(text));
  return parser;
}
