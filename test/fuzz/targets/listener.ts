// A listener's application holds the same senders and receivers as a client's, so this is their target too.
import { AmqpError, listen } from "linkwire";
import type { Trial } from "../trial.js";
import { converse, logger } from "./conversation.js";
import { Speaker10 } from "./speaker-1-0.js";
import { checkReason } from "./speaker.js";

/** Any other error ends the process, as an unhandled rejection. */
function expectOurs(error): void {
  if (!(error instanceof AmqpError)) throw error;
  checkReason(error.message);
}

async function read(trial: Trial, receiver): Promise<void> {
  for await (const delivery of receiver) {
    trial.reached.add("a delivery to the application");
    void (async () => {
      const { body } = { ...delivery.message };
      if (body?.[Symbol.asyncIterator]) for await (const _ of body);
      await delivery[trial.pick(["accept", "accept", "release", "reject"])]();
    })().catch(expectOurs);
  }
}

async function write(trial: Trial, sender): Promise<void> {
  for (let left = 10; left > 0; left--) {
    await sender.send({ body: new Uint8Array(trial.pick([1, 2000])) });
    trial.reached.add("an outcome for the application");
  }
}

async function acceptAll(trial: Trial, peer): Promise<void> {
  for await (const link of peer.links()) {
    const serve = async () =>
      link.role === "sender"
        ? read(trial, await link.accept({ streaming: trial.chance(0.3) }))
        : write(trial, await link.accept());
    serve().catch(expectOurs);
  }
}

export async function listener(trial: Trial): Promise<void> {
  const peer = await listen({ port: 0, logger });
  read(trial, await peer.openReceiver("q1")).catch(expectOurs);
  write(trial, await peer.openSender("q2")).catch(expectOurs);
  await peer.respond("q3", () => "reply");
  // With a link of each role on it, this address is not offered to `links()`. The receiver takes nothing.
  await peer.openSender("bystander");
  await peer.openReceiver("bystander", { credit: "manual" });
  if (trial.chance(0.5)) acceptAll(trial, peer).catch(expectOurs);
  await converse(trial, peer, [Speaker10, ...trial.some(2, () => Speaker10)]);
  await peer.close({ timeoutMs: 0 });
}
