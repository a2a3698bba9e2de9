import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import tap from "tap";

const program = fileURLToPath(new URL("../support/exiting.js", import.meta.url));
const STATES = [
  "busy",
  "busy on a broker",
  "backing off",
  "waiting to attach again",
  "dialling again",
  "logging in",
  "failed, and never closed",
];

for (const state of STATES) {
  tap.test(`a process ends unaided, with no warning, when its connection was ${state}`, async (t) => {
    // The test runner's own hooks would only slow the child down.
    const options = { env: { ...process.env, NODE_OPTIONS: "" }, timeout: 25_000 };
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [program, state], options);
    t.same({ stdout, stderr }, { stdout: "closed\n", stderr: "" });
  });
}
