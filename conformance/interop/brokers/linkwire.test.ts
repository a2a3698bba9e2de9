import t from "tap";
import { startLinkwire } from "../../../tools/peers/linkwire.js";
import { withPeer } from "../support/with-peer.js";
import type { Description } from "./description.js";
import { runSuite } from "./suite.js";

const DEAD_LETTERS = "DLQ";
const settings = { arguments: { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": DEAD_LETTERS } };

const linkwire: Description = {
  dialect: "linkwire",
  lacks: {},
  makeQueue: (connection, name) => connection.declareQueue(name, settings),
  deadLetters: () => DEAD_LETTERS,
};

const setUp = () => startLinkwire({ queues: [{ name: DEAD_LETTERS }] });

await withPeer(t, "Linkwire", setUp, (t, broker) => runSuite(t, broker, linkwire));
