// Other libraries' transactions on our broker. Each program moves two messages to two queues, first with a rollback
// and then with a commit, and at last sends more than the queue "small" can take.
import t from "tap";
import { full } from "../../test/broker/transactions/steps.js";
import { PROTONJ2, javaProgram } from "../../tools/peers/java.js";
import { startLinkwire } from "../../tools/peers/linkwire.js";
import { protonScript } from "../../tools/peers/proton.js";
import { withPeer } from "./support/with-peer.js";

const CLIENTS = {
  "Qpid Proton": () => protonScript("python/broker_transactions.py"),
  protonj2: () => javaProgram("java/TransactionsProtonj2.java", PROTONJ2),
};

for (const [name, setUp] of Object.entries(CLIENTS)) {
  await withPeer(t, `${name} commits and rolls back on the broker`, setUp, async (t, program) => {
    await using broker = await startLinkwire({ queues: [{ name: "small", ...full(1) }] });
    const output = await program.run([`${broker.host}:${broker.port}`, broker.username, broker.password]);
    t.strictSame(output.split("\n"), [
      "open: left [] right []",
      "rolled back: left [] right []",
      "open: left [] right []",
      "committed: left [1 2] right [1 2]",
      "source []",
      "amqp:transaction:rollback: left [] right []",
    ]);
    t.notMatch(broker.process.log, /"level":"error"/);
  });
}
