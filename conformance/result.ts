import type { CaseInfo } from "./case.js";

/** How one case ended. */
export interface Result extends CaseInfo {
  /** The verdict. */
  readonly status: "passed" | "failed" | "skipped";
  /** How long it took. */
  readonly durationMs: number;
  /** It is on the list of known failures, whatever its status. */
  readonly known?: true;
  /** Why it was skipped. */
  readonly reason?: string;
  /** What a failed case was waiting for. */
  readonly expected?: string;
  /** What it got instead. */
  readonly actual?: string;
  /** The end of a failed case's conversation. Each line starts with its connection's number. */
  readonly frames?: readonly string[];
}

/** What a run found. The JSON report holds the same. */
export interface Report {
  /** The URL without its login, or the client's program. */
  readonly target: string;
  /** What the target calls itself in its open. */
  readonly product?: string;
  /** What the target is. */
  readonly side: "server" | "client";
  /** The run was whole, and nothing failed that counts. */
  readonly ok: boolean;
  /** Why the run ended early. The cases that were left are skipped. */
  readonly aborted?: string;
  /** Whether a failed SHOULD counts. */
  readonly strict: boolean;
  /** How long the run took. */
  readonly durationMs: number;
  /** How many cases passed. */
  readonly passed: number;
  /** How many failed, whether or not they count. */
  readonly failed: number;
  /** How many were skipped. */
  readonly skipped: number;
  /** Each case that was selected, in order. */
  readonly cases: readonly Result[];
}

/** Whether a result fails the run. */
export function counts({ status, level, known }: Result, strict: boolean): boolean {
  return status === "failed" && !known && (strict || level === "MUST");
}
