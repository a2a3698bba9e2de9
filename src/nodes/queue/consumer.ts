import type { AmqpError } from "../../errors/amqp-error.js";
import type { Chained } from "../../link/chain.js";
import type { Delivery } from "../../link/delivery.js";
import type { Closure, Link, SendingEnd } from "../../link/link.js";
import type { Outcome } from "../../message/delivery-state.js";
import type { FilterSet } from "../filters/filter-set.js";
import type { Caller } from "../host/caller.js";
import type { Audience, Dispatcher } from "./dispatcher.js";
import type { Entry } from "./entry.js";
import type { Handout } from "./handout.js";
import type { Queue } from "./queue.js";

export interface ConsumerOptions {
  /** It changes when the link resumes on another connection. */
  caller: Caller;
  /** A link's name or a consumer tag, for whoever looks at the queue. */
  readonly name?: string | undefined;
  /** Its messages leave the queue as they are sent. */
  readonly settled?: boolean | undefined;
  /** No other consumer may be there while it is. */
  readonly exclusive?: boolean | undefined;
  /** It is served before those with a lower one, while it has room. 0 by default. */
  readonly priority?: number | undefined;
  /** It gets copies, and the messages stay. */
  readonly browse?: boolean | undefined;
  readonly filter?: Pick<FilterSet, "matches" | "signature" | "noLocal"> | undefined;
  /** It comes for what is there now, and does not count as a consumer. */
  readonly fleeting?: boolean | undefined;
  /** It reads each handout's `message`, so no payload is made for it. */
  readonly native?: boolean | undefined;
  /** For a message that it was sent and gave no outcome. A failed delivery by default. */
  readonly defaultOutcome?: Outcome | undefined;
  readonly onLeft?: ((closure: Closure) => void) | undefined;
}

/** Where messages leave a queue for one receiver. */
export class Consumer implements SendingEnd, Chained<Consumer> {
  readonly #dispatcher: Dispatcher;
  readonly queue: Queue;
  readonly options: ConsumerOptions;
  link!: Link;
  /** Undefined while it waits to be a queue's single active consumer. */
  audience: Audience | undefined = undefined;
  previous: Consumer | undefined = undefined;
  next: Consumer | undefined = undefined;
  /** How many of its handouts have no outcome yet. */
  unsettled = 0;
  left = false;

  constructor(queue: Queue, dispatcher: Dispatcher, options: ConsumerOptions) {
    this.queue = queue;
    this.#dispatcher = dispatcher;
    this.options = options;
  }

  /** Whether it is one of those that the queue counts, and lives for. */
  get counts(): boolean {
    return this.options.fleeting !== true && this.options.browse !== true;
  }

  accepts(entry: Entry): boolean {
    return entry.shunnedBy?.has(this) !== true && this.options.filter?.matches?.(entry.message!) !== false;
  }

  onJoin(link: Link): void {
    this.link = link;
    this.options.caller.links.add(this);
    this.queue.onConsumerJoined(this);
  }

  onResumed(caller: Caller): void {
    if (this.options.caller.links.delete(this)) caller.links.add(this);
    this.options.caller = caller;
  }

  onFlow(): void {
    if (!this.left) this.#dispatcher.onFlow(this);
  }

  onReceiverClosed(closure: Closure, undecided: readonly Delivery[]): void {
    for (const handout of undecided) (handout as Handout).onReceiverLeft();
    this.#leave(closure);
  }

  /** Ends the link from the queue's side. */
  close(error: AmqpError): void {
    this.#leave({ error, destroy: true });
  }

  #leave(closure: Closure): void {
    if (this.left) return;
    this.left = true;
    this.options.caller.links.delete(this);
    this.link.closeSender(closure);
    this.queue.onConsumerLeft(this);
    this.options.onLeft?.(closure);
  }
}
