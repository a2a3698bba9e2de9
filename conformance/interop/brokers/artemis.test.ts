import t from "tap";
import { DEAD_LETTERS, startArtemis } from "../../../tools/peers/artemis.js";
import { withPeer } from "../support/with-peer.js";
import type { Description } from "./description.js";
import { ordersExample } from "./orders.js";
import { sameSelections } from "./selectors.js";
import { UNSUPPORTED, runSuite } from "./suite.js";

const artemis: Description = {
  dialect: "artemis",
  lacks: { exchanges: UNSUPPORTED, "subject-patterns": UNSUPPORTED, topology: UNSUPPORTED },
  deadLetters: () => DEAD_LETTERS,
};

await withPeer(t, "Artemis", startArtemis, (t, broker) =>
  runSuite(t, broker, artemis, [ordersExample, sameSelections]),
);
