// Cleaning up that still happens when this process is killed, which no exit handler can promise.
import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Runs a shell command, with `argument` as $1, once this process has ended. Returns a function that cancels it. */
export function afterExit(command: string, argument: string): () => void {
  // The system closes the watcher's standard input however this process ends.
  const watcher = spawn("sh", ["-c", `read _; ${command}`, "sh", argument], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  watcher.unref();
  (watcher.stdin as Socket).unref();
  return () => void watcher.kill("SIGKILL");
}

export interface Scratch extends Disposable {
  readonly path: string;
  remove(): void;
}

/** An empty folder that is gone after `remove()`, or after this process. */
export function createScratch(name: string): Scratch {
  const path = mkdtempSync(join(tmpdir(), `linkwire-${name}-`));
  // The pause lets whatever writes there be killed first.
  const cancel = afterExit(`sleep 1; rm -rf "$1"`, path);
  const remove = (): void => {
    rmSync(path, { recursive: true, force: true, maxRetries: 3 });
    cancel();
  };
  return { path, remove, [Symbol.dispose]: remove };
}
