// `npm run fuzz`: runs each target in turn, until its time is up or it finds something.
import { randomInt } from "node:crypto";
import { InvalidArgumentError, Option, program } from "commander";
import { FAULTS } from "./faults.js";
import { type Plan, describeFinding, fuzz } from "./supervisor.js";
import { TARGETS } from "./targets.js";

const numberThat = (holds, expected) => (text) => {
  if (text.trim() === "" || !holds(Number(text))) throw new InvalidArgumentError(`It must be ${expected}.`);
  return Number(text);
};
const whole = numberThat((value) => value === value >>> 0, "a whole number below 2^32");
const positive = numberThat((value) => value > 0 && value < Infinity, "a number above 0");

const options = program
  .name("npm run fuzz --")
  .addOption(new Option("--target <name...>", "all by default").choices(Object.keys(TARGETS)))
  .option("--minutes <number>", "for each target", positive, 1)
  .option("--seed <number>", "a new one by default", whole)
  .option("--trial <number>", "replays this one alone, and prints its input", whole)
  .addOption(new Option("--fault <name>", "plants a fault, to see it found").choices(Object.keys(FAULTS)))
  .parse()
  .opts();
const { target: targets = Object.keys(TARGETS), seed = randomInt(2 ** 31), minutes, trial, fault } = options;

for (const target of targets) {
  const extent = trial === undefined ? { minutes } : { first: trial, trials: 1, shows: true };
  const plan: Plan = { target, seed, fault, ...extent };
  const { shown, summary, finding } = await fuzz(plan);
  if (shown !== "") console.log(shown);
  if (finding) {
    console.log(`FAIL ${target}\n${describeFinding(plan, finding)}\n`);
    process.exitCode = 1;
    continue;
  }
  const { trials, inputs, seconds, cpuSeconds, reached } = summary;
  console.log(
    `ok   ${target}, seed ${seed}: ${inputs} inputs in ${trials} trials, ${seconds.toFixed(0)} s, ${cpuSeconds.toFixed(0)} s of CPU`,
  );
  for (const what of Object.keys(reached).sort()) console.log(`${String(reached[what]).padStart(12)} ${what}`);
}
