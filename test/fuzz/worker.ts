// The process that runs trials for supervisor.ts. Whatever is thrown, here or in a callback, ends it with that error.
import { openSync, writeSync } from "node:fs";
import { setImmediate as turn } from "node:timers/promises";
import { leaveRoom } from "./slab-edge.js";
import type { Plan, Summary } from "./supervisor.js";
import { TARGETS } from "./targets.js";
import { Trial } from "./trial.js";

const {
  target,
  seed,
  first = 1,
  trials = Infinity,
  minutes = Infinity,
  shows,
  fault,
}: Plan = JSON.parse(process.argv[2]);
const progress = openSync(process.argv[3], "r+");
const run = await TARGETS[target]();
if (fault !== undefined) (await import("./faults.js")).FAULTS[fault].plant();

const summary: Summary = { trials: 0, inputs: 0, seconds: 0, cpuSeconds: 0, reached: {} };
const deadline = performance.now() + minutes * 60_000;
for (let number = first; summary.trials < trials && performance.now() < deadline; number++, summary.trials++) {
  writeSync(progress, String(number), 0);
  const trial = new Trial(seed, number, shows);
  // Where a slab ends is part of the trial: it comes often, and a replay meets it in the same place.
  leaveRoom(number % 701);
  await run(trial);
  trial.checkAllocation();
  summary.inputs += trial.inputs;
  for (const what of trial.reached) summary.reached[what] = (summary.reached[what] ?? 0) + 1;
  // A rejection that nobody handles shows only now, and has to be blamed on this trial.
  await turn();
}
const { user, system } = process.cpuUsage();
console.log(JSON.stringify({ ...summary, seconds: process.uptime(), cpuSeconds: (user + system) / 1e6 }));
