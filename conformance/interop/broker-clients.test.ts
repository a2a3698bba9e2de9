// Other libraries as clients of our broker. Each program takes the same steps, and prints what it received in each.
import { join } from "node:path";
import t from "tap";
import { goProgram } from "../../tools/peers/go.js";
import { PROTONJ2, QPID_JMS, javaProgram } from "../../tools/peers/java.js";
import { startLinkwire } from "../../tools/peers/linkwire.js";
import { defineProgram } from "../../tools/peers/program.js";
import { protonScript } from "../../tools/peers/proton.js";
import { withPeer } from "./support/with-peer.js";
import { createRequire } from "node:module";

// Each step sends the bodies 1 to 4, with the same number in the property n. The selector is "n > 2".
const STEPS = ["selector: 3 4", "queue: 1 2", "topic: 1 2 3 4", "topic with selector: 3 4", "subscription: 3 4"];

const ONLY_JMS = [
  "second connection: InvalidClientIDException",
  "after unsubscribing: null",
  "shared: 1 2 3 4",
  "browser: 1 2 3 4",
  "rolled back: 1 2 3 4",
  "committed: 1 2 3 4, redelivered",
  "temporary queue: 1 2 3 4",
];

async function rheaProgram() {
  const { version } = createRequire(import.meta.url)("rhea/package.json");
  return defineProgram("rhea", version, [process.execPath, join(import.meta.dirname, "peers/rhea/broker-client.js")]);
}

const CLIENTS = {
  "Qpid Proton": () => protonScript("python/broker_client.py"),
  rhea: rheaProgram,
  "go-amqp": () => goProgram("brokerclient"),
  protonj2: () => javaProgram("java/BrokerProtonj2.java", PROTONJ2),
  "Qpid JMS": () => javaProgram("java/BrokerJms.java", QPID_JMS),
};

for (const [name, setUp] of Object.entries(CLIENTS)) {
  await withPeer(
    t,
    `${name} uses queues, topics, selectors and subscriptions on the broker`,
    setUp,
    async (t, program) => {
      await using broker = await startLinkwire();
      const output = await program.run([`${broker.host}:${broker.port}`, broker.username, broker.password]);
      t.strictSame(output.split("\n"), name === "Qpid JMS" ? [...STEPS, ...ONLY_JMS] : STEPS);
      t.notMatch(broker.process.log, /"level":"error"/);
    },
  );
}
