// Clients that mostly keep to their protocol talk to a new server. Whatever they say, it has to refuse it in the
// protocol's own words, say nothing malformed, go on serving another client, and close.
import { equal } from "node:assert";
import { once } from "node:events";
import { connect as dial } from "node:net";
import { setImmediate as turn } from "node:timers/promises";
import { connect } from "linkwire";
import { mutate } from "../inputs/mutate.js";
import type { Trial } from "../trial.js";
import type { Speaker } from "./speaker.js";

const STEPS = 200;

const quiet = () => {};
export const logger = {
  debug: quiet,
  info: quiet,
  warn: quiet,
  // From outside the broker's call, which might catch it.
  error: ({ err }, message) =>
    process.nextTick(() => {
      throw new Error(`The server logged: ${message}`, { cause: err });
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

/** One client at a time of each of the `kinds` of speaker. */
export async function converse(trial: Trial, { port, url }, kinds: (new (trial: Trial) => Speaker)[]): Promise<void> {
  // A conversation has many fields, and one stray usually ends it.
  trial.wildness /= 8;
  const clients = [];
  for (let step = 0; step < STEPS; step++) {
    const index = trial.between(0, kinds.length - 1);
    if (clients[index] === undefined || clients[index].isDone() || trial.chance(0.01)) {
      clients[index]?.leave();
      clients[index] = await join(trial, port, new kinds[index](trial), `client ${index}`);
    }
    clients[index].speak();
    // One turn for the server to read, and one for its answer. Without them, steps arrive together.
    if (trial.chance(0.8)) for (let turns = 0; turns < 3; turns++) await turn();
    trial.checkAllocation();
  }

  await using bystander = await connect(url, { reconnect: false });
  const [sender, receiver] = [await bystander.openSender("bystander"), await bystander.openReceiver("bystander")];
  const sent = sender.send({ body: "served" });
  const delivery = await receiver.receive();
  equal(delivery.message.body, "served");
  await Promise.all([delivery.accept(), sent]);
  for (const client of clients) client?.leave();
}
