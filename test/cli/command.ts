// Runs the compiled command as its users do.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { listen } from "../../src/index.js";

export const MAIN = fileURLToPath(new URL("../../src/cli/main.js", import.meta.url));

/** Standard input stays open unless `input` is given. `stdout` may be a file descriptor, or "unread". */
export function start(t, args, { input, env, stdout, cwd } = {}) {
  const child = spawn(process.execPath, [MAIN, ...args], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["pipe", typeof stdout === "number" ? stdout : "pipe", "pipe"],
  });
  t.teardown(() => void child.kill("SIGKILL"));
  const seen = { stdout: "", stderr: "" };
  for (const name of stdout === undefined ? ["stdout", "stderr"] : ["stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
  }
  child.stdin.on("error", () => {});
  if (input !== undefined) child.stdin.end(input);

  const ended = once(child, "close").then(([code]) => ({ code, ...seen }));
  async function until(name, pattern) {
    while (!pattern.test(seen[name])) {
      const result = await Promise.race([once(child[name], "data"), ended]);
      if ("code" in result) throw new Error(`The command ended without ${pattern}: ${result.stderr}`);
    }
    return pattern.exec(seen[name]);
  }
  return { child, ended, until, url: async () => (await until("stderr", /listening on (\w+:\/\/[\d.]+:\d+)/))[1] };
}

export function run(t, args, options) {
  return start(t, args, { input: "", ...options }).ended;
}

export async function startPeer(t, options) {
  const peer = await listen({ port: 0, ...options });
  t.teardown(() => peer.close({ timeoutMs: 0 }));
  return peer;
}
