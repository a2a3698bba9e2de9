import { type AmqpError, messageOf } from "../../errors/amqp-error.js";
import type { Delivery } from "../../link/delivery.js";
import type { Closure, Link, ReceivingEnd } from "../../link/link.js";
import { task } from "../../link/scheduler.js";
import { type Command, type Discharge, readCommand } from "../../message/coordination.generated.js";
import { ACCEPTED } from "../../message/delivery-state.js";
import { Origin } from "../../message/origin.js";
import { VALUE } from "../../message/section-codes.js";
import type { NodeContext } from "../context.js";
import type { Caller } from "../host/caller.js";
import { refused, rejection } from "../host/refusals.js";
import { unknownTransaction } from "./errors.js";
import { Transaction } from "./transaction.js";

export const TRANSACTION_CAPABILITIES: readonly string[] = [
  "amqp:local-transactions",
  "amqp:multi-txns-per-ssn",
  "amqp:multi-ssns-per-txn",
];

const CREDIT = 100;

/** The end of a control link (section 4.2). The transactions declared on it roll back when it goes. */
export class Coordinator implements ReceivingEnd {
  readonly #context: NodeContext;
  readonly #caller: Caller;
  /** Otherwise a failure can be told only by ending the link. */
  readonly #mayReject: boolean;
  readonly #declared = new Map<Transaction, Uint8Array>();
  #link!: Link;
  readonly streams = false;

  constructor(context: NodeContext, caller: Caller, mayReject: boolean) {
    this.#context = context;
    this.#caller = caller;
    this.#mayReject = mayReject;
  }

  onJoin(link: Link): void {
    this.#link = link;
    link.grant(CREDIT);
  }

  hasRoom(): boolean {
    return true;
  }

  onDelivery(delivery: Delivery): void {
    if (this.#link.credit < CREDIT / 2) this.#link.grant(CREDIT);
    // The outcomes that came before a discharge reach their transaction through the scheduler.
    this.#context.scheduler.defer(task(() => void this.#obey(delivery)));
  }

  onDrained(): void {
    // A node never drains its senders.
  }

  onSenderClosed(closure: Closure): void {
    this.#close(closure);
  }

  async #obey(delivery: Delivery): Promise<void> {
    try {
      if (delivery.guarantee === "at-most-once") {
        return this.#close({
          error: refused("not-allowed", "a coordinator's commands must be unsettled"),
          destroy: true,
        });
      }
      const command = commandIn(delivery.payload);
      if (command.kind === "declare") return delivery.settle({ kind: "declared", txnId: this.#declare() });
      await this.#discharge(command);
      delivery.settle(ACCEPTED);
    } catch (error) {
      if (this.#mayReject) delivery.settle(rejection(error as AmqpError));
      else this.#close({ error: error as AmqpError, destroy: true });
    }
  }

  #declare(): Uint8Array {
    const { transactions } = this.#caller;
    const { maxTransactionsPerConnection: most } = this.#context.limits;
    if (transactions.size >= most)
      throw refused("resource-limit-exceeded", `a connection may have ${most} transactions`);
    const transaction = new Transaction(this.#context);
    const id = transactions.add(transaction);
    this.#declared.set(transaction, id);
    return id;
  }

  async #discharge({ txnId, fail }: Discharge): Promise<void> {
    const transaction = this.#caller.transactions.find(txnId);
    if (transaction === undefined || !this.#declared.delete(transaction)) throw unknownTransaction();
    this.#caller.transactions.delete(txnId);
    if (fail === true) transaction.rollback();
    else await transaction.commit();
  }

  #close(closure: Closure): void {
    this.#link.closeReceiver(closure);
    // After the commands that have already come.
    this.#context.scheduler.defer(task(() => this.#rollBackAll()));
  }

  #rollBackAll(): void {
    for (const [transaction, id] of this.#declared) {
      this.#caller.transactions.delete(id);
      transaction.rollback();
    }
    this.#declared.clear();
  }
}

function commandIn(payload: Uint8Array): Command {
  try {
    const origin = new Origin(payload);
    const body = origin.bodySection === VALUE ? origin.open(origin.bodyStart, origin.bodyEnd) : undefined;
    if (body === undefined) throw new Error("its body must be one value");
    return readCommand(body);
  } catch (cause) {
    throw refused(
      "decode-error",
      `a coordinator's message is neither declare nor discharge: ${messageOf(cause)}`,
      cause,
    );
  }
}
