import { join } from "node:path";
import t from "tap";
import { DEAD_LETTERS, startArtemis } from "../../../tools/peers/artemis.js";
import { ROOT } from "../../../tools/peers/cache.js";
import { run } from "../../../tools/peers/child.js";
import { withPeer } from "../support/with-peer.js";
import type { Description, Scenario } from "./description.js";
import { ordersExample } from "./orders.js";
import { sameSelections } from "./selectors.js";
import { UNSUPPORTED, runSuite } from "./suite.js";

const artemis: Description = {
  dialect: "artemis",
  lacks: { exchanges: UNSUPPORTED, "subject-patterns": UNSUPPORTED, topology: UNSUPPORTED },
  deadLetters: () => DEAD_LETTERS,
};

const intoArtemis: Scenario = {
  name: "In the example, amqplib publishes into Artemis through a forward",
  async run(t, { broker }) {
    const script = join(ROOT, "build/docs/examples/across-protocols/into-artemis.js");
    t.strictSame(
      (await run([process.execPath, script, broker.url])).split("\n"),
      ["Oslo", "Lima", "Pune"].map((city) => `Artemis has a parcel for ${city}`),
    );
  },
};

await withPeer(t, "Artemis", startArtemis, (t, broker) =>
  runSuite(t, broker, artemis, [ordersExample, intoArtemis, sameSelections]),
);
