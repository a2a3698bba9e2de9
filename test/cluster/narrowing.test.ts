import tap from "tap";
import { testNarrowing } from "../broker/narrowing.js";
import { putClustersForBrokers } from "./members.js";

await putClustersForBrokers(tap);
testNarrowing(tap);
