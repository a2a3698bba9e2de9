import tap from "tap";
import { putClustersForBrokers } from "./members.js";

await putClustersForBrokers(tap);
await import("../nodes/queues.test.js");
