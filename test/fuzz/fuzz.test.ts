import t from "tap";
import { FAULTS } from "./faults.js";
import { describeFinding, fuzz } from "./supervisor.js";
import { TARGETS } from "./targets.js";

const PARSED = ["valid input", "damaged input that was taken", "a refusal"];

/** How many trials, and what they must reach to prove anything. */
const QUICK = {
  values: [500, PARSED],
  messages: [200, PARSED],
  frames: [200, PARSED],
  sasl: [30, ["a login", "a refusal"]],
  "tables-0-9-1": [300, PARSED],
  "frames-0-9-1": [200, PARSED],
  selectors: [200, [...PARSED, "a match"]],
  listener: [8, ["a delivery to the application", "1.0 transfer", "1.0 close"]],
  broker: [4, ["1.0 transfer", "1.0 accepted", "1.0 declared", "1.0 close"]],
  "broker-0-9-1": [4, ["0-9-1 BasicDeliver", "0-9-1 BasicAck", "0-9-1 ChannelClose", "0-9-1 ConnectionClose"]],
};

t.jobs = 2;

for (const target of Object.keys(TARGETS)) {
  t.test(`${target} survives its first trials`, async (t) => {
    const [trials, expected] = QUICK[target];
    const plan = { target, seed: 1, trials };
    const { summary, finding } = await fuzz(plan);
    if (finding) return t.fail(describeFinding(plan, finding));
    for (const what of expected) t.ok(summary.reached[what], `they include ${what}`);
  });
}

for (const [fault, { target, found }] of Object.entries(FAULTS)) {
  t.test(`a planted ${fault} is found`, async (t) => {
    const limits = { hang: { hangMs: 300 }, leak: { heapMiB: 24 } }[fault];
    const plan = { target, seed: 1, trials: 5000, fault, ...limits };
    const { finding } = await fuzz(plan);
    t.match(finding, { what: found });
    if (fault !== "crash") return;
    const replay = await fuzz({ ...plan, first: finding.number, trials: 1, shows: true });
    t.match(
      replay,
      { finding: { number: finding.number, what: found }, shown: /^input: [\da-f]+$/ },
      "and found again by its number",
    );
  });
}
