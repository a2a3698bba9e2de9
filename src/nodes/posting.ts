import type { HeldMessage } from "./held/held-message.js";
import type { Queue } from "./queue/queue.js";
import { type Receipt, Work } from "./work.js";

export type { Receipt } from "./work.js";

/** Puts a message in its queues. If one is full the receipt says so, and the others have the message all the same. */
export function post(message: HeldMessage, queues: readonly Queue[], receipt: Receipt): void {
  if (queues.length === 0) return receipt.onPosted(undefined);
  const work = new Work(queues[0]!.context);
  const refusal = work.add(message, queues);
  if (refusal === undefined) return work.submit(receipt);
  for (const queue of queues) queue.admission.deadLetterIfTurnedAway(message);
  work.submit({ onPosted: (failure) => receipt.onPosted(failure ?? refusal) });
}
