// A short form of test/faults/rounds.test.ts.
import t from "tap";
import { runRounds } from "../faults/rounds.js";
import { SEED } from "../faults/trial.js";

const kinds = [
  "kill -9",
  "freeze and wake",
  "cut from the database, by a black hole",
  "cut from its fellows, by resets",
  "database kill -9",
];

await t.test(`five faults under load (SEED=${SEED})`, (t) =>
  runRounds(t, { rounds: kinds.length, kinds, leaseMs: 1000, intervalMs: 200 }),
);
