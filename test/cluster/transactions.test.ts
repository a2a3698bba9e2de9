import tap from "tap";
import { testLocalTransactions } from "../broker/transactions/local.js";
import { putClustersForBrokers } from "./members.js";

await putClustersForBrokers(tap, { owners: 2 });
testLocalTransactions(tap);
