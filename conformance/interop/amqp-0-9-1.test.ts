// Plays the same 0-9-1 scripts against RabbitMQ and Linkwire, and compares all that the two say.
// SEEDS=6,7 plays other random operations.
// RECORD=1 writes RabbitMQ's transcripts to the fixture with which `npm test` does the same without RabbitMQ.
import { writeFileSync } from "node:fs";
import { createBroker } from "linkwire/broker";
import t from "tap";
import { DIFFERENCES } from "../../test/amqp091/scenarios/differences.js";
import { RECORDING, SCENARIOS } from "../../test/amqp091/scenarios/index.js";
import { randomScript } from "../../test/amqp091/scenarios/random.js";
import { type Script, Stage } from "../../test/amqp091/script.js";
import { startRabbitMq } from "../../tools/peers/rabbitmq.js";
import { withPeer } from "./support/with-peer.js";

const SEEDS = (process.env.SEEDS ?? "1,2,3,4,5").split(",").map(Number);
const STEPS = 80;

await withPeer(t, "0-9-1 scripts give the same results as on RabbitMQ", startRabbitMq, async (t, rabbitMq) => {
  await using linkwire = await createBroker({ port: 0, store: t.testdir() });
  async function compare(name: string, script: Script): Promise<string[]> {
    const [ours, theirs] = await Promise.all([Stage.play(linkwire.port, script), Stage.play(rabbitMq.port, script)]);
    t.strictSame(ours, theirs, name);
    return theirs;
  }

  const transcripts = {};
  for (const [name, script] of Object.entries(SCENARIOS)) transcripts[name] = await compare(name, script);
  if (process.env.RECORD) writeFileSync(RECORDING, `${JSON.stringify(transcripts, null, 2)}\n`);
  for (const [name, { script, ours, theirs }] of Object.entries(DIFFERENCES)) {
    t.match((await Stage.play(linkwire.port, script)).join("\n"), ours, `${name}: Linkwire`);
    t.match((await Stage.play(rabbitMq.port, script)).join("\n"), theirs, `${name}: RabbitMQ`);
  }
  for (const seed of SEEDS) await compare(`random operations, SEEDS=${seed}`, randomScript(seed, STEPS));
});
