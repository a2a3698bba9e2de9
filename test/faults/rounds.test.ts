import t from "tap";
import { runRounds } from "./rounds.js";
import { SEED } from "./trial.js";

const ROUNDS = 30;

await t.test(`${ROUNDS} rounds of faults under load (SEED=${SEED})`, (t) => runRounds(t, { rounds: ROUNDS }));
