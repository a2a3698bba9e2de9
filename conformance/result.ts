import type { CaseInfo } from "./case.js";

export interface Result extends Omit<CaseInfo, "covers"> {
  readonly status: "passed" | "failed" | "skipped";
  readonly durationMs: number;
  /** It is on the list of known failures, whatever its status. */
  readonly known?: true;
  /** Why it was skipped. */
  readonly reason?: string;
  readonly expected?: string;
  readonly actual?: string;
  /** The end of a failed case's conversation. Each line starts with its connection's number. */
  readonly frames?: readonly string[];
}

export interface Report {
  /** The URL without its login, or the client's program. */
  readonly target: string;
  /** What the target calls itself in its open. */
  readonly product?: string;
  readonly side: "server" | "client";
  /** The run was whole, and nothing failed that counts. */
  readonly ok: boolean;
  /** Why the run ended early. The cases that were left are skipped. */
  readonly aborted?: string;
  /** Whether a failed SHOULD counts. */
  readonly strict: boolean;
  readonly durationMs: number;
  readonly passed: number;
  readonly failed: number;
  readonly skipped: number;
  readonly cases: readonly Result[];
}

/** Whether a result fails the run. */
export function counts({ status, level, known }: Result, strict: boolean): boolean {
  return status === "failed" && !known && (strict || level === "MUST");
}
