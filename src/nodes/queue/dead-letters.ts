import { firstDeath } from "../held/annotations.js";
import { type Death, type DeathReason, Envelope } from "../held/envelope.js";
import type { HeldMessage } from "../held/held-message.js";
import type { Work } from "../work.js";
import type { Queue } from "./queue.js";

const MAX_DEATHS = 100;

/** Adds to the work whatever a queue's dead-letter exchange does with a message that the queue gives up. */
export function addDeadLetter(work: Work, queue: Queue, message: HeldMessage, reason: DeathReason): void {
  const { deadLetterExchange: exchange, deadLetterRoutingKey: key } = queue.settings;
  if (exchange === undefined) return;
  const { envelope } = message;
  const deaths = withDeath(message, queue.name, reason);
  const keys = key === undefined ? envelope.routingKeys : [key];
  const letter = message.withEnvelope(new Envelope(exchange, keys, deaths, envelope.annotations));
  const queues = queue.home.route(letter, keys).filter(({ name }) => !wouldCircle(deaths, name));
  if (work.add(letter, queues) !== undefined || queues.length === 0) queue.onDeadLetterLost(exchange);
}

function withDeath({ envelope, ttlMs }: HeldMessage, queue: string, reason: DeathReason): Death[] {
  const { exchange, routingKeys, deaths } = envelope;
  const now = Date.now();
  const earlier = deaths.find((death) => death.queue === queue && death.reason === reason);
  const death = earlier ?? { queue, reason, count: 0, firstAt: now, exchange, routingKeys, ttlMs };
  const all = [{ ...death, count: death.count + 1, lastAt: now }, ...deaths.filter((other) => other !== earlier)];
  // The deaths since a receiver last had a say are all needed, to see a circle.
  if (all.length <= MAX_DEATHS || !isByReceiver(reason)) return all;
  const first = firstDeath(all);
  return all.filter((each, index) => index < MAX_DEATHS - 1 || each === first);
}

function isByReceiver(reason: DeathReason): boolean {
  return reason === "rejected" || reason === "delivery_limit";
}

/** A message that comes back to a queue with no receiver having had a say since would go round for ever. */
function wouldCircle(deaths: readonly Death[], queue: string): boolean {
  for (const death of deaths) {
    if (isByReceiver(death.reason)) return false;
    if (death.queue === queue) return true;
  }
  return false;
}
