import { Delivery, NO_PAYLOAD, isTerminal } from "../../link/delivery.js";
import { type Modified, type Outcome, RELEASED, type TransactionalState } from "../../message/delivery-state.js";
import type { NodeContext } from "../context.js";
import type { HeldMessage } from "../held/held-message.js";
import { unknownTransaction } from "../transactions/errors.js";
import { numberOf } from "../transactions/open-transactions.js";
import type { Consumer } from "./consumer.js";
import type { Entry } from "./entry.js";
import type { Group } from "./groups.js";

export const FAILED: Modified = { kind: "modified", deliveryFailed: true };
const UNDELIVERABLE: Modified = { kind: "modified", undeliverableHere: true };

/** A queue's message while a receiver has it. Its outcome, whenever that comes, decides what becomes of the entry. */
export class Handout extends Delivery {
  readonly #context: NodeContext;
  readonly #group: Group | undefined;
  readonly consumer: Consumer;
  readonly entry: Entry;
  readonly message: HeldMessage;
  readonly redelivered: boolean;
  readonly deliveryCount: number;
  #stage: "out" | "in-transaction" | "decided" = "out";
  /** The last state that named a transaction. After a rollback it counts for nothing, even if it is repeated. */
  #named: TransactionalState | undefined = undefined;

  constructor(context: NodeContext, consumer: Consumer, entry: Entry, group: Group | undefined) {
    super(context.scheduler, NO_PAYLOAD, consumer.options.settled ? "at-most-once" : "at-least-once");
    this.#context = context;
    this.#group = group;
    this.consumer = consumer;
    this.entry = entry;
    this.message = entry.message!;
    this.redelivered = entry.redelivered;
    this.deliveryCount = entry.deliveryCount;
  }

  /** A message that cannot be put in the receiver's protocol stays in the queue for others. */
  send(): void {
    const { options, link, queue } = this.consumer;
    try {
      if (options.native !== true) this.payload = this.message.toPayload(this.entry);
    } catch (err) {
      queue.warn({ err }, "a message cannot be sent over AMQP 1.0, and stays in its queue");
      return this.settle(UNDELIVERABLE);
    }
    link.send(this);
  }

  override run(): void {
    const { state } = this;
    if (state?.kind === "transactional-state" && state.outcome !== undefined) this.#joinTransaction(state);
    if (this.#stage !== "out") return;
    if (isTerminal(state)) this.#decide(state!.kind === "declared" ? FAILED : (state as Outcome));
    else if (this.settledByReceiver) this.#decide(this.#defaultOutcome());
  }

  onReceiverLeft(): void {
    this.settledByReceiver = true;
    this.run();
  }

  /** Gives its outcome over to a transaction. Returns false if it has one already. */
  enlist(): boolean {
    if (this.#stage !== "out") return false;
    this.#stage = "in-transaction";
    return true;
  }

  /** The commit has already removed the entry if the outcome was to accept or reject it. */
  onCommitted(outcome: Outcome): void {
    this.state = outcome;
    this.#decide(outcome);
  }

  /** The receiver still has it, unless it has settled it or left (section 4.4.4.2). */
  onRolledBack(): void {
    this.#stage = "out";
    this.run();
  }

  /** A prepared transaction has taken the entry over, and the receiver has no more say in it. */
  onPrepared(): void {
    this.#leaveConsumer();
    this.confirm();
  }

  #joinTransaction(state: TransactionalState): void {
    const earlier = this.#named;
    if (state === earlier || this.#stage === "decided") return;
    const { consumer } = this;
    const transaction = consumer.options.caller.transactions.find(state.txnId);
    if (this.#stage === "in-transaction") {
      if (transaction?.revise(this, state.outcome!) === true) this.#named = state;
      else transaction?.failForClash();
      this.state = this.#named;
      return;
    }
    this.#named = state;
    const isRepeated = earlier !== undefined && numberOf(earlier.txnId) === numberOf(state.txnId);
    if (transaction !== undefined) transaction.retire(this, state.outcome!);
    else if (!isRepeated) consumer.close(unknownTransaction());
  }

  #defaultOutcome(): Outcome {
    if (this.failure?.code === "message-too-large") return UNDELIVERABLE;
    return this.exposed && !this.#context.stopping ? (this.consumer.options.defaultOutcome ?? FAILED) : RELEASED;
  }

  #decide(outcome: Outcome): void {
    this.#leaveConsumer();
    const { consumer, entry } = this;
    if (consumer.options.browse === true) return this.confirm();
    const { stored } = entry;
    consumer.queue.applyOutcome(consumer, entry, outcome, this.exposed || this.state !== undefined);
    if (this.settledByReceiver) return;
    // A receiver that settles second takes our settlement as proof that the message will not come again.
    if (stored) this.#confirmOnceStored();
    else this.confirm();
  }

  #leaveConsumer(): void {
    this.#stage = "decided";
    if (this.consumer.options.browse !== true) this.consumer.unsettled--;
    if (this.#group !== undefined) this.#group.busy--;
  }

  #confirmOnceStored(): void {
    const { journal } = this.#context;
    journal.after({
      onCommit: (failure) => (failure ? journal.whenWritable(() => this.#confirmOnceStored()) : this.confirm()),
    });
  }
}
