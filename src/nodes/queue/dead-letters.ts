import type { AmqpError } from "../../errors/amqp-error.js";
import { firstDeath } from "../held/annotations.js";
import { type Death, type DeathReason, Envelope } from "../held/envelope.js";
import type { HeldMessage } from "../held/held-message.js";
import { RETRY_MS } from "../journal.js";
import { isElsewhere, post } from "../posting.js";
import type { Post } from "../transactions/transaction.js";
import { Work } from "../work.js";
import type { Entry } from "./entry.js";
import { weightOf } from "./page-cache.js";
import type { QueueNode } from "./queue-node.js";
import type { Queue } from "./queue.js";

const MAX_DEATHS = 100;
/** Beyond this, expiry and overflow wait: a slow or failing store would have them read the whole backlog in. */
const MAX_LEAVING_BYTES = 4 * 1024 * 1024;

/** What a queue's dead-letter exchange, if it has one, makes of a message that the queue gives up. */
export function deadLetterOf(queue: QueueNode, original: HeldMessage, reason: DeathReason): Post | undefined {
  const { deadLetterExchange: exchange, deadLetterRoutingKey: key } = queue.settings;
  if (exchange === undefined) return undefined;
  const { envelope } = original;
  const deaths = withDeath(original, queue.name, reason);
  const keys = key === undefined ? envelope.routingKeys : [key];
  const message = original.withEnvelope(new Envelope(exchange, keys, deaths, envelope.annotations));
  return { message, queues: queue.home.route(message, keys).filter(({ name }) => !wouldCircle(deaths, name)) };
}

/** The way out for the messages that a queue gives up. */
export class DeadLetters {
  readonly #queue: Queue;
  /** What those weigh that have yet to arrive. */
  #leavingBytes = 0;

  constructor(queue: Queue) {
    this.#queue = queue;
  }

  get congested(): boolean {
    return this.#leavingBytes >= MAX_LEAVING_BYTES;
  }

  /** Dead-letters an entry that has been taken, or drops it if the queue has no exchange for that. */
  giveUp(entry: Entry, reason: DeathReason): void {
    const queue = this.#queue;
    if (queue.deleted) return;
    const letter = deadLetterOf(queue, entry.message!, reason);
    if (letter === undefined) {
      queue.counts.givenUp++;
      return queue.remove(entry);
    }
    const weight = weightOf(entry.message!);
    this.#leavingBytes += weight;
    const onGone = (): void => {
      queue.counts.givenUp++;
      this.#stopWaitingFor(weight);
    };
    if (letter.queues.some(isElsewhere)) return this.#sendAhead(letter, entry, onGone);
    const retry = (): void => {
      this.#stopWaitingFor(weight);
      this.giveUp(entry, reason);
    };
    const work = new Work(queue.context);
    this.#add(work, letter);
    work.remove(entry);
    work.submit({ onPosted: (failure) => (failure ? queue.context.journal.whenWritable(retry) : onGone()) });
  }

  /** For a message that the queue has refused. Its publisher is told so, whatever becomes of the copy. */
  turnAway(message: HeldMessage): void {
    const letter = deadLetterOf(this.#queue, message, "maxlen");
    if (letter === undefined) return;
    const onPosted = (failure: AmqpError | undefined): void => {
      if (failure !== undefined || letter.queues.length === 0) this.#onLost(letter);
    };
    if (letter.queues.some(isElsewhere)) return post(letter.message, letter.queues, { onPosted });
    const work = new Work(this.#queue.context);
    this.#add(work, letter);
    work.submit({ onPosted: () => undefined });
  }

  /** Adds to the work what comes of a receiver's rejecting the message. This broker must keep all that it reaches. */
  addRejected(work: Work, message: HeldMessage): void {
    const letter = deadLetterOf(this.#queue, message, "rejected");
    if (letter !== undefined) this.#add(work, letter);
  }

  #add(work: Work, letter: Post): void {
    if (work.add(letter.message, letter.queues) !== undefined || letter.queues.length === 0) this.#onLost(letter);
  }

  /** No one commit reaches two brokers, so the entry stays until its letter has arrived. A crash between leaves both. */
  #sendAhead(letter: Post, entry: Entry, onGone: () => void): void {
    const queue = this.#queue;
    let awaited = letter.queues.length;
    // Each by itself, so that one which keeps failing does not fill the others with copies.
    const sendTo = (target: QueueNode): void => {
      const onPosted = (failure: AmqpError | undefined): void => {
        if (failure?.condition === "amqp:internal-error") {
          return void queue.context.timers.after(RETRY_MS, () => queue.deleted || sendTo(target));
        }
        if (failure !== undefined) this.#onLost(letter);
        if (--awaited > 0) return;
        queue.remove(entry);
        onGone();
      };
      post(letter.message, [target], { onPosted });
    };
    for (const target of letter.queues) sendTo(target);
  }

  #onLost({ message }: Post): void {
    if (this.#queue.counts.lost++ > 0) return;
    const { exchange } = message.envelope;
    this.#queue.warn({ exchange }, "a dead letter was dropped, because no queue took it from its exchange");
  }

  #stopWaitingFor(weight: number): void {
    if (this.congested) this.#queue.wake();
    this.#leavingBytes -= weight;
  }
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
