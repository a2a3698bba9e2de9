import { AmqpError, amend } from "../../errors/amqp-error.js";
import type { ServerCounterpart } from "../dialects/server-counterpart.js";
import { need, unsupported } from "../dialects/dialect.js";
import type { SenderHandle } from "../sender.js";
import { openServiceSender } from "../service-links.js";
import type { SessionSlot } from "../session-slot.js";
import { ignore, unlessAborted } from "../waiting.js";
import { ControlLink } from "./control-link.js";
import { TransactionHandle } from "./transaction.js";

const TERMS = {
  target: { kind: "coordinator", capabilities: ["amqp:local-transactions"] },
  // With "rejected" among them, a refusal leaves the link, and so the other transactions, alive (section 4.2).
  source: { kind: "source", outcomes: ["amqp:accepted:list", "amqp:rejected:list"] },
} as const;

/** Begins a connection's transactions. They share one control link, which is opened anew after it has ended. */
export class Coordinator {
  readonly #counterpart: ServerCounterpart;
  readonly #slot: SessionSlot;
  readonly #adopt: (link: SenderHandle<unknown>) => void;
  readonly #live = new Set<TransactionHandle>();
  #control: Promise<ControlLink> | undefined = undefined;

  constructor(counterpart: ServerCounterpart, slot: SessionSlot, adopt: (link: SenderHandle<unknown>) => void) {
    this.#counterpart = counterpart;
    this.#slot = slot;
    this.#adopt = adopt;
  }

  /** The commits that have been asked for and have no result yet. */
  get commits(): Promise<unknown>[] {
    return [...this.#live].filter(({ ending }) => ending).map(({ closed }) => closed);
  }

  async begin(signal: AbortSignal | undefined): Promise<TransactionHandle> {
    const { dialect } = this.#counterpart;
    need(dialect, "transactions", dialect.transactions);
    const beginning = this.#declare();
    try {
      return await unlessAborted(beginning, signal);
    } catch (error) {
      beginning.then((transaction) => transaction.close(), ignore).catch(ignore);
      throw error;
    }
  }

  async #declare(): Promise<TransactionHandle> {
    const control = await (this.#control ??= this.#open());
    let id: Uint8Array;
    try {
      id = await control.declare();
    } catch (error) {
      // Nothing has been done in it yet, so the next connection will do as well.
      const { current, ending, last } = this.#counterpart.uplink;
      if (ending !== undefined || (current !== undefined && last.remote === control.remote)) throw error;
      await control.closed;
      return this.#declare();
    }
    const transaction = new TransactionHandle(this.#counterpart, control, id);
    this.#live.add(transaction);
    void transaction.closed.then(() => this.#live.delete(transaction));
    if (control.ending !== undefined) transaction.onControlLost(control.ending);
    return transaction;
  }

  async #open(): Promise<ControlLink> {
    const { uplink } = this.#counterpart;
    try {
      const link = await openServiceSender(uplink, this.#slot, {}, TERMS);
      if (link.terms.target?.kind !== "coordinator") {
        await link.close();
        throw unsupported(this.#counterpart.dialect, "transactions", "it has no coordinator");
      }
      this.#adopt(link);
      return new ControlLink(link, uplink.last.remote, (reason) => {
        this.#control = undefined;
        for (const transaction of this.#live) transaction.onControlLost(reason);
      });
    } catch (error) {
      this.#control = undefined;
      if (!(error instanceof AmqpError) || error.condition !== "amqp:not-implemented") throw error;
      const { condition, description } = error;
      const reason = JSON.stringify(description ?? condition);
      throw amend(unsupported(this.#counterpart.dialect, "transactions", reason), { condition, description });
    }
  }
}
