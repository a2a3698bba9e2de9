import t from "tap";
import { FAULTS } from "./faults.js";
import { patched } from "./plant.js";
import { replayHint, simulate } from "./simulation.js";

const QUICK_SEEDS = 40;
/** Seeds that pass prove little unless they reach these. */
const REACHED = [
  "aborts",
  "back-pressure",
  "drains",
  "heartbeats",
  "idle time-outs",
  "incomplete maps",
  "resumed deliveries",
  "sends in doubt or returned",
  "stolen links",
  "streams",
  "wraps",
];

t.test(`${QUICK_SEEDS} seeds keep every rule`, async (t) => {
  const reached = new Set();
  const failures = [];
  for (let seed = 1; seed <= QUICK_SEEDS; seed++) {
    const { failure, tally } = simulate(seed);
    if (failure !== undefined) failures.push(`${failure.message}. ${replayHint(seed)}`);
    for (const what of Object.keys(tally)) reached.add(what);
  }
  t.strictSame(failures, []);
  for (const what of REACHED) t.ok(reached.has(what), `they include ${what}`);
});

t.test("a seed replays exactly", async (t) => {
  const [first, second] = [[], []].map((trace) => {
    simulate(7, trace);
    // The listener draws its incarnations from the system, and only compares them.
    return trace.join("\n").replaceAll(/[0-9a-f]{32}/g, "");
  });
  t.match(first, /client#1 +-> \[0\] open\(containerId=client/);
  t.ok(first === second);
});

t.test("every planted fault still applies to the engine", async (t) => {
  for (const fault of FAULTS) t.doesNotThrow(() => patched(fault), fault.name);
});
