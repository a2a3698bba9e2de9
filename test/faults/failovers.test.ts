import t from "tap";
import { failOverSynchronously, failOverToLaggard } from "./failovers.js";

await t.test("a synchronous standby takes over, and nothing is lost", (t) => failOverSynchronously(t));
await t.test("a standby that is behind takes over, and the cluster recovers", (t) => failOverToLaggard(t));
