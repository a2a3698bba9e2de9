// The other implementations that the conformance runner is pointed at, and how each is started.
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { connect } from "linkwire";
import type { RunOptions } from "linkwire/conformance";
import { startArtemis } from "../../tools/peers/artemis.js";
import { startBrokerJ } from "../../tools/peers/broker-j.js";
import type { Broker } from "../../tools/peers/broker.js";
import { defineProgram, type Program } from "../../tools/peers/program.js";
import { protonScript } from "../../tools/peers/proton.js";
import { startRabbitMq } from "../../tools/peers/rabbitmq.js";

export interface Started {
  readonly version: string;
  readonly url: string;
  readonly options: RunOptions;
  stop(): Promise<void>;
}

const QUEUES = ["one", "two", "three", "four"];
/** A broker that has just started is slow to give its first answers. */
const timeoutMs = 10_000;

const here = (file: string) => fileURLToPath(new URL(file, import.meta.url));
const rheaProgram = (file: string) =>
  defineProgram("rhea", createRequire(import.meta.url)("rhea/package.json").version, [process.execPath, here(file)]);

function asServer({ version, url, stop }: Broker, addresses = QUEUES): Started {
  return { version, url, options: { addresses, timeoutMs }, stop };
}

async function asListener(program: Program): Promise<Started> {
  const child = program.start();
  // What becomes of a message is up to the small queue written here, and says nothing about the library.
  const options = { exclude: ["queue/*", "relay/*", "message/unknown-annotation-detaches"] };
  return { version: program.version, url: `amqp://127.0.0.1:${await child.line()}`, options, stop: () => child.stop() };
}

function asClient({ version, command }: Program): Started {
  return { version, url: "amqp://127.0.0.1:0", options: { command }, stop: async () => {} };
}

async function rabbitMq(): Promise<Started> {
  const broker = await startRabbitMq();
  await using connection = await connect(broker.url);
  // Quorum queues are the ones that count deliveries and take the annotations of a modified outcome.
  for (const name of QUEUES) await connection.declareQueue(name, { arguments: { "x-queue-type": "quorum" } });
  return asServer(
    broker,
    QUEUES.map((name) => `/queues/${name}`),
  );
}

export const TARGETS: Record<string, () => Promise<Started>> = {
  Artemis: async () => asServer(await startArtemis({ queues: QUEUES })),
  RabbitMQ: rabbitMq,
  "Broker-J": async () => asServer(await startBrokerJ()),
  "Proton listener": async () => asListener(await protonScript("python/queue_listener.py")),
  "rhea listener": () => asListener(rheaProgram("peers/rhea/queue.js")),
  "Proton client": async () => asClient(await protonScript(here("../adapters/qpid_proton.py"))),
  "rhea client": async () => asClient(rheaProgram("../adapters/rhea.mjs")),
};
