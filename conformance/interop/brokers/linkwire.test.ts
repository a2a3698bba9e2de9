import { readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { ROOT } from "../../../tools/peers/cache.js";
import { startLinkwire } from "../../../tools/peers/linkwire.js";
import { withPeer } from "../support/with-peer.js";
import type { Description } from "./description.js";
import { ordersExample } from "./orders.js";
import { runSuite } from "./suite.js";

const DEAD_LETTERS = "DLQ";
const settings = { arguments: { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": DEAD_LETTERS } };

const linkwire: Description = {
  dialect: "linkwire",
  lacks: {},
  makeQueue: (connection, name) => connection.declareQueue(name, settings),
  deadLetters: () => DEAD_LETTERS,
};

async function importDefinitions({ httpUrl, username, password }) {
  const response = await fetch(`${httpUrl}/api/definitions`, {
    method: "POST",
    headers: { authorization: `Basic ${btoa(`${username}:${password}`)}` },
    body: readFileSync(join(ROOT, "docs/examples/orders/definitions.json")),
  });
  if (!response.ok) throw new Error(await response.text());
}

const setUp = () => startLinkwire({ queues: [{ name: DEAD_LETTERS }] });

await withPeer(t, "Linkwire", setUp, async (t, broker) => {
  await importDefinitions(broker);
  await runSuite(t, broker, linkwire, [ordersExample]);
});
