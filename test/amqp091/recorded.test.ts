// The scripts of the differential test, against what RabbitMQ was recorded saying in them.
import { readFileSync } from "node:fs";
import { createBroker } from "linkwire/broker";
import t from "tap";
import { RECORDING, SCENARIOS } from "./scenarios/index.js";
import { Stage } from "./script.js";

const BROKERS = 4;

const recorded = JSON.parse(readFileSync(RECORDING, "utf8"));
t.strictSame(Object.keys(SCENARIOS), Object.keys(recorded), "every script has been recorded");

const unplayed = Object.entries(SCENARIOS).values();
async function playSome(): Promise<void> {
  await using broker = await createBroker({ port: 0 });
  for (const [name, script] of unplayed) t.strictSame(await Stage.play(broker.port, script), recorded[name], name);
}
await Promise.all(Array.from({ length: BROKERS }, playSome));
