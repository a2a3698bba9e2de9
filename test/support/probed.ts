import { join } from "node:path";
import { Child } from "../../tools/peers/child.js";

export const COMMAND = join(import.meta.dirname, "../../src/cli/main.js");

/** Runs Node with these arguments. `measure()` gives what the process holds after a full collection. */
export function startProbed(...args) {
  const child = new Child([process.execPath, "--expose-gc", "--import", import.meta.resolve("./probe.js"), ...args]);
  async function measure() {
    child.stdin.write("\n");
    return JSON.parse(await child.line(/heapBytes/));
  }
  return Object.assign(child, { measure });
}
