import tap from "tap";
import { testLocalTransactions } from "../broker/transactions/local.js";
import { testTwoPhaseTransactions } from "../broker/transactions/two-phase.js";
import { putClustersForBrokers } from "./members.js";

await putClustersForBrokers(tap, { owners: 2 });
testLocalTransactions(tap);
testTwoPhaseTransactions(tap);
