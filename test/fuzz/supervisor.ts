// Runs a target in a process of its own, which may crash, hang or run out of memory without losing the trial's number.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { createScratch } from "../../tools/peers/cleanup.js";

export interface Plan {
  readonly target: string;
  readonly seed: number;
  /** The number of the first trial. The run ends after so many `trials` or `minutes`. */
  readonly first?: number;
  readonly trials?: number;
  readonly minutes?: number;
  /** Prints each input. */
  readonly shows?: boolean;
  /** One of faults.ts. */
  readonly fault?: string;
  readonly hangMs?: number;
  readonly heapMiB?: number;
}

export interface Summary {
  trials: number;
  /** A conversation has many. */
  inputs: number;
  seconds: number;
  cpuSeconds: number;
  /** In how many trials each thing happened. */
  readonly reached: Record<string, number>;
}

export interface Result {
  /** What `shows` printed. */
  readonly shown: string;
  readonly summary?: Summary;
  readonly finding?: { readonly number: number; readonly what: string };
}

/** The system's limit on all that a process can write to, which unlike the heap's includes buffers. */
const DATA_KIB = 1024 * 1024;

/** A clock that stands still while the process waits for a core, so that a busy machine does not look like a hang. */
function ownTime(pid: number): number {
  const [, queuedNs] = readFileSync(`/proc/${pid}/schedstat`, "utf8").split(" ");
  return performance.now() - Number(queuedNs) / 1e6;
}

export async function fuzz(plan: Plan): Promise<Result> {
  const { hangMs = 10_000, heapMiB = 256 } = plan;
  using scratch = createScratch("fuzz");
  const progress = join(scratch.path, "progress");
  writeFileSync(progress, "");
  // A small young generation keeps garbage from looking like an allocation.
  const node = [process.execPath, `--max-old-space-size=${heapMiB}`, "--max-semi-space-size=4"];
  if (plan.shows) node.push("--enable-source-maps");
  const command = [...node, join(import.meta.dirname, "worker.js"), JSON.stringify(plan), progress];
  const child = spawn("sh", ["-c", `ulimit -c 0 && ulimit -d ${DATA_KIB} && exec "$@"`, "sh", ...command], {
    // Without a test run's coverage: a line that only random input reaches has not been tested.
    env: { ...process.env, NODE_OPTIONS: undefined, NODE_EXTRA_CA_CERTS: undefined },
    stdio: ["ignore", "pipe", "pipe"],
  });

  let seen = { number: "", at: 0 };
  const watch = setInterval(() => {
    const now = { number: readFileSync(progress, "utf8"), at: ownTime(child.pid) };
    if (now.number === "" || now.number !== seen.number) seen = now;
    else if (now.at - seen.at > hangMs) child.kill("SIGKILL");
  }, hangMs / 4);
  child.on("exit", () => clearInterval(watch));
  const [output, errors] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);

  if (child.exitCode === 0) {
    const lines = output.trimEnd().split("\n");
    return { summary: JSON.parse(lines.pop()), shown: lines.join("\n") };
  }
  const what = child.killed
    ? `A hang: it did not end within ${hangMs} ms.`
    : errors.trim() || `The process ended with ${child.signalCode ?? child.exitCode}.`;
  return { shown: output.trimEnd(), finding: { number: Number(readFileSync(progress, "utf8")), what } };
}

export function describeFinding({ target, seed }: Plan, { number, what }: Result["finding"]): string {
  return `${what}\n\nReplay it with: npm run fuzz -- --target ${target} --seed ${seed} --trial ${number}`;
}
