// Clients that mostly keep to their protocol talk to a new broker. Whatever they say, it has to refuse it in the
// protocol's own words, say nothing malformed, go on serving another client, and close.
import { equal } from "node:assert";
import { once } from "node:events";
import { connect as dial } from "node:net";
import { setImmediate as turn } from "node:timers/promises";
import { connect } from "linkwire";
import { createBroker } from "linkwire/broker";
import { mutate } from "../inputs/mutate.js";
import type { Trial } from "../trial.js";
import { Speaker091 } from "./speaker-0-9-1.js";
import { Speaker10 } from "./speaker-1-0.js";
import type { Speaker } from "./speaker.js";

const STEPS = 200;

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

const quiet = () => {};
const logger = {
  debug: quiet,
  info: quiet,
  warn: quiet,
  // From outside the broker's call, which might catch it.
  error: ({ err }, message) =>
    process.nextTick(() => {
      throw new Error(`The broker logged: ${message}`, { cause: err });
    }),
};

async function join(trial: Trial, port: number, speaker: Speaker, name: string) {
  const socket = dial({ host: "127.0.0.1", port, noDelay: true, allowHalfOpen: true });
  let unread = Buffer.alloc(0);
  socket.on("error", quiet).on("data", (bytes) => {
    trial.show(`${name} hears`, bytes);
    unread = Buffer.concat([unread, bytes]);
    for (let size; (size = speaker.hear(unread)) > 0;) unread = unread.subarray(size);
  });
  await once(socket, "connect");
  return {
    isDone: () => speaker.isDone || socket.readableEnded || socket.destroyed,
    speak: () => socket.write(trial.feed(mutate(trial, speaker.speak()), `${name} says`)),
    // A reset leaves no port waiting, of which a long run would use up all.
    leave: () => socket.destroyed || socket.resetAndDestroy(),
  };
}

async function converse(trial: Trial, Main, Other): Promise<void> {
  // A conversation has many fields, and one stray usually ends it.
  trial.wildness /= 8;
  await using broker = await createBroker({ port: 0, logger, limits: { maxMessageBytes: 2 ** 27 }, ...TOPOLOGY });
  const kinds = [Main, ...trial.some(2, () => trial.pick([Main, Other]))];
  const clients = [];
  for (let step = 0; step < STEPS; step++) {
    const index = trial.between(0, kinds.length - 1);
    if (clients[index] === undefined || clients[index].isDone() || trial.chance(0.01)) {
      clients[index]?.leave();
      clients[index] = await join(trial, broker.port, new kinds[index](trial), `client ${index}`);
    }
    clients[index].speak();
    // One turn for the broker to read, and one for its answer. Without them, steps arrive together.
    if (trial.chance(0.8)) for (let turns = 0; turns < 3; turns++) await turn();
    trial.checkAllocation();
  }

  await using bystander = await connect(broker.url, { reconnect: false });
  await (await bystander.openSender("bystander")).send({ body: "served" });
  equal((await (await bystander.openReceiver("bystander")).receive()).message.body, "served");
  for (const client of clients) client?.leave();
}

export const overAmqp10 = (trial: Trial) => converse(trial, Speaker10, Speaker091);
export const overAmqp091 = (trial: Trial) => converse(trial, Speaker091, Speaker10);
