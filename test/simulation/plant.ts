import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { FAULTS, type Fault } from "./faults.js";
import type { simulate } from "./simulation.js";

const BUILD = fileURLToPath(new URL("../..", import.meta.url));
const COPIED = ["package.json", "src", "test/simulation"];

/** The compiled file with the fault in it. Throws if the fault's text is no longer there, or is there twice. */
export function patched({ name, file, right, wrong }: Fault): string {
  const parts = readFileSync(join(BUILD, "src", `${file}.js`), "utf8").split(right);
  if (parts.length === 2) return parts.join(wrong);
  throw new Error(`"${name}" no longer applies: ${file}.js has "${right}" ${parts.length - 1} times`);
}

/** Runs seeds on a scratch copy of the build that has the fault, until one fails. */
async function firstFailure(fault: Fault | undefined, from: number, seeds: number): Promise<string | undefined> {
  // Inside the build, so that the copy finds the same dependencies.
  const scratch = mkdtempSync(join(BUILD, "fault-"));
  try {
    const filter = (path: string): boolean => !/\.(map|test\.js)$/.test(path);
    for (const path of COPIED) cpSync(join(BUILD, path), join(scratch, path), { recursive: true, filter });
    if (fault !== undefined) writeFileSync(join(scratch, "src", `${fault.file}.js`), patched(fault));
    const copy: { simulate: typeof simulate } = await import(
      pathToFileURL(join(scratch, "test/simulation/simulation.js")).href
    );
    for (let seed = from; seed < from + seeds; seed++) {
      const { failure } = copy.simulate(seed);
      if (failure !== undefined) return `seed ${seed}: ${failure.message}`;
    }
    return undefined;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

export async function catchesEveryFault(from: number, seeds: number): Promise<boolean> {
  let caught = 0;
  let lastSeed = from;
  for (const fault of FAULTS) {
    const failure = await firstFailure(fault, from, seeds);
    console.log(failure === undefined ? `MISSED  ${fault.name}` : `caught  ${fault.name}\n          ${failure}`);
    if (failure === undefined) continue;
    caught++;
    lastSeed = Math.max(lastSeed, Number(/\d+/.exec(failure)));
  }
  // A seed that fails anyway has caught nothing.
  const control = await firstFailure(undefined, from, lastSeed - from + 1);
  if (control !== undefined) console.log(`The copy fails with no fault planted, at ${control}`);
  console.log(`${caught} of ${FAULTS.length} faults caught`);
  return caught === FAULTS.length && control === undefined;
}
