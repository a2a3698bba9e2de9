import t from "tap";
import { testTransactionsInStore } from "./transactions/crashes.js";
import { testLocalTransactions } from "./transactions/local.js";
import { testTwoPhaseTransactions } from "./transactions/two-phase.js";

testLocalTransactions(t);
testTwoPhaseTransactions(t);
testTransactionsInStore(t);
