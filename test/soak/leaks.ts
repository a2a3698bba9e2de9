// Loaded into the broker's process by `--faults`: each connection leaves something of every kind behind.
import { subscribe } from "node:diagnostics_channel";
import { openSync } from "node:fs";
import { runInThisContext } from "node:vm";

const kept = [];
const functions = [];
subscribe("net.server.socket", () => {
  kept.push(new Array(5000).fill(0), Buffer.alloc(1_000_000, 1), openSync("/dev/null", "r"));
  functions.push(runInThisContext(`(a) => a && [${`a(${kept.length}),`.repeat(5000)}]`));
  // V8 drops the code of a function that is not called.
  for (const compiled of functions) compiled();
  setTimeout(() => kept.length, 3_600_000);
});
