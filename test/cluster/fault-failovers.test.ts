// A short form of test/faults/failovers.test.ts.
import t from "tap";
import { failOverSynchronously, failOverToLaggard } from "../faults/failovers.js";

const BRIEF = { leaseMs: 1000, intervalMs: 200 };

await t.test("a synchronous standby takes over, and nothing is lost", (t) => failOverSynchronously(t, BRIEF));
await t.test("a standby that is behind takes over, and the cluster recovers", (t) => failOverToLaggard(t, BRIEF));
