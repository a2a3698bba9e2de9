import t from "tap";
import { runStorm } from "./storm.js";
import { SEED } from "./trial.js";

await t.test(`faults that overlap (SEED=${SEED})`, (t) => runStorm(t, { durationMs: 120_000, leaseMs: 1500 }));
