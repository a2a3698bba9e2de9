// Loaded into a server's process, with --expose-gc. It answers each line of input with what the process holds.
import { readdirSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setImmediate as nextTurn } from "node:timers/promises";
import { getHeapCodeStatistics } from "node:v8";

createInterface({ input: process.stdin }).on("line", async () => {
  // Buffers are freed a turn after the collection that finds them dead.
  gc();
  await nextTurn();
  gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  const { user, system } = process.cpuUsage();
  // Apart, because V8 goes on compiling the rarer paths for a long time, which would hide a small leak.
  const { code_and_metadata_size: compiled, bytecode_and_metadata_size: bytecode } = getHeapCodeStatistics();
  const holdings = {
    heapBytes: heapUsed - compiled - bytecode,
    codeBytes: compiled + bytecode,
    bufferBytes: arrayBuffers,
    residentBytes: 1024 * Number(/RssAnon:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]),
    descriptors: readdirSync("/proc/self/fd").length,
    handles: process.getActiveResourcesInfo().length,
    cpuMs: (user + system) / 1000,
  };
  console.log(JSON.stringify(holdings));
});
process.stdin.unref();
