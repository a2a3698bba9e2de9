import { createBroker } from "linkwire/broker";
import type { Trial } from "../trial.js";
import { converse, logger } from "./conversation.js";
import { Speaker091 } from "./speaker-0-9-1.js";
import { Speaker10 } from "./speaker-1-0.js";

const TOPOLOGY = {
  queues: [{ name: "q1" }, { name: "q2", arguments: { "x-dead-letter-exchange": "e1", "x-max-length": 3 } }],
  exchanges: [
    { name: "e1", type: "fanout" },
    { name: "e2", type: "topic" },
  ],
  bindings: [
    { exchange: "e1", queue: "q1" },
    { exchange: "e2", queue: "q2", routingKey: "#" },
  ],
};

async function talkToBroker(trial: Trial, Main, Other): Promise<void> {
  await using broker = await createBroker({ port: 0, logger, limits: { maxMessageBytes: 2 ** 27 }, ...TOPOLOGY });
  await converse(trial, broker, [Main, ...trial.some(2, () => trial.pick([Main, Other]))]);
}

export const overAmqp10 = (trial: Trial) => talkToBroker(trial, Speaker10, Speaker091);
export const overAmqp091 = (trial: Trial) => talkToBroker(trial, Speaker091, Speaker10);
