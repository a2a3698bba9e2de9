// `npm run simulate`: many seeds, one seed with its trace, or the planted faults.
import { Command, InvalidArgumentError } from "commander";
import { replayHint, simulate } from "./simulation.js";
import { Violation } from "./world.js";

const MAX_FAILURES = 10;

function whole(least: number): (text: string) => number {
  return (text) => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to 999999999.`);
  };
}

function replay(seed: number): boolean {
  const trace: string[] = [];
  const { failure } = simulate(seed, trace);
  console.log(trace.join("\n"));
  if (failure === undefined) console.log(`Seed ${seed} passed.`);
  else console.log(`Seed ${seed} failed: ${failure instanceof Violation ? failure.message : failure.stack}`);
  return failure === undefined;
}

function sweep(from: number, seeds: number): boolean {
  const totals = new Map<string, number>();
  let [ran, failed] = [0, 0];
  for (; ran < seeds && failed < MAX_FAILURES; ran++) {
    const { failure, tally } = simulate(from + ran);
    for (const [what, count] of Object.entries(tally)) totals.set(what, (totals.get(what) ?? 0) + count);
    if (failure === undefined) continue;
    failed++;
    console.log(`Seed ${from + ran} failed: ${failure.message}\n  ${replayHint(from + ran)}`);
  }
  for (const [what, count] of [...totals].sort()) console.log(`${count.toLocaleString("en").padStart(12)} ${what}`);
  console.log(`${ran - failed} seeds passed, ${failed} failed`);
  return failed === 0;
}

const options = new Command("npm run simulate --")
  .option("--seeds <count>", "how many seeds to run", whole(1), 1000)
  .option("--from <seed>", "the first of them", whole(0), 1)
  .option("--seed <seed>", "run one seed, and print its trace", whole(0))
  .option("--faults", "plant faults in a copy of the engine, and check that each is caught")
  .parse()
  .opts();

let passed: boolean;
if (options.faults) passed = await (await import("./plant.js")).catchesEveryFault(options.from, options.seeds);
else passed = options.seed === undefined ? sweep(options.from, options.seeds) : replay(options.seed);
process.exitCode = passed ? 0 : 1;
