import tap from "tap";
import { testTwoPhaseTransactions } from "../broker/transactions/two-phase.js";
import { putClustersForBrokers } from "./members.js";

await putClustersForBrokers(tap, { owners: 2 });
testTwoPhaseTransactions(tap);
