import { appendFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";

/** One line of the interoperability table. */
export interface Finding {
  readonly peer: string;
  readonly version: string;
  readonly what: string;
  /** `"refused"` is for a feature that the peer lacks, when asking for it gave a clear error. */
  readonly result: "passed" | "refused" | "failed";
  /** One of the scenarios that every broker runs. */
  readonly scenario?: boolean;
}

/** Under build/, which every compile empties, so it holds one run's findings. */
export const FINDINGS = join(import.meta.dirname, "../findings");

/** Notes what a test found out about a real peer. `withPeer` does so by itself for one with a name and a version. */
export function record(finding: Finding): void {
  mkdirSync(FINDINGS, { recursive: true });
  appendFileSync(join(FINDINGS, `${process.pid}.jsonl`), `${JSON.stringify(finding)}\n`);
}
