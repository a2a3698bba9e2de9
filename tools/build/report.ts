import type { Readable } from "node:stream";
import { inspect } from "node:util";
import { Parser, type Result } from "tap-parser";

/** What one test file said. */
export interface Findings {
  passed: number;
  readonly skips: string[];
  readonly failures: string[];
}

/** One broken loop can fail thousands of assertions; the first few say enough. */
const FAILURES_SHOWN_PER_FILE = 5;

function describe({ fullname, diag }: Result): string {
  const { diff, stack, source, at: _at, ...rest } = (diag ?? {}) as Record<string, unknown>;
  const others = Object.keys(rest).length > 0 ? inspect(rest, { depth: 4 }) : undefined;
  const details = [diff, others, source, stack].filter((text) => typeof text === "string");
  return `${fullname}\n${details.join("\n").trimEnd().replace(/^/gm, "      ")}`;
}

/** Reads a test file's TAP to its end. Other text passes through. */
export function readFindings(output: Readable): Promise<Findings> {
  const findings: Findings = { passed: 0, skips: [], failures: [] };
  const { skips, failures } = findings;
  const parser = new Parser();
  parser.on("pass", () => findings.passed++);
  parser.on("fail", (result: Result) => failures.push(describe(result)));
  parser.on("skip", ({ name, skip }: Result) => skips.push(`${name} (${skip})`));
  parser.on("todo", ({ name, todo }: Result) => skips.push(`${name} (${todo})`));
  parser.on("extra", (text: string) => process.stdout.write(text));
  output.pipe(parser);
  return new Promise((resolve) => {
    parser.on("complete", ({ ok }: { ok: boolean }) => {
      if (failures.length === 0 && !ok) failures.push("its output broke off, or did not match its plan");
      if (failures.length + skips.length + findings.passed === 0) failures.push("it asserted nothing");
      resolve(findings);
    });
  });
}

/** Prints a line for a test file, with its skips and failures. */
export function report(source: string, compiled: string, { passed, skips, failures }: Findings, ms: number): void {
  console.log(`${failures.length === 0 ? "ok  " : "FAIL"} ${source} (${passed} passed, ${(ms / 1000).toFixed(1)} s)`);
  for (const skip of skips) console.log(`    skipped: ${skip}`);
  for (const failure of failures.slice(0, FAILURES_SHOWN_PER_FILE)) console.log(`    failed: ${failure}`);
  const hidden = failures.length - FAILURES_SHOWN_PER_FILE;
  if (hidden > 0) console.log(`    and ${hidden} more: run \`node ${compiled}\` to see all`);
}
