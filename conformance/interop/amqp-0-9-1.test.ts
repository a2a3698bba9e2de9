// Plays the same 0-9-1 scripts against RabbitMQ and Linkwire, and compares all that the two say.
// RECORD=1 writes RabbitMQ's transcripts to the fixture with which `npm test` does the same without RabbitMQ.
import { writeFileSync } from "node:fs";
import { createBroker } from "linkwire/broker";
import t from "tap";
import { RECORDING, SCENARIOS } from "../../test/amqp091/scenarios/index.js";
import { randomScript } from "../../test/amqp091/scenarios/random.js";
import { type Script, Stage } from "../../test/amqp091/script.js";
import { startRabbitMq } from "../../tools/peers/rabbitmq.js";
import { withPeer } from "./support/with-peer.js";

const SEEDS = process.env.SEED ? [Number(process.env.SEED)] : Array.from({ length: 10 }, (_, index) => index + 1);
const STEPS = 100;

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
  for (const seed of SEEDS) await compare(`random operations, SEED=${seed}`, randomScript(seed, STEPS));
});
