import type { AmqpError } from "../../errors/amqp-error.js";
import type { Outcome } from "../../message/delivery-state.js";
import type { NodeContext } from "../context.js";
import type { HeldMessage } from "../held/held-message.js";
import { refused } from "../host/refusals.js";
import { addDeadLetter } from "../queue/dead-letters.js";
import type { Handout } from "../queue/handout.js";
import { weightOf } from "../queue/page-cache.js";
import type { Queue } from "../queue/queue.js";
import type { Alarm } from "../timers.js";
import { Work } from "../work.js";
import { rolledBack, timedOut } from "./errors.js";

interface Post {
  readonly message: HeldMessage;
  readonly queues: readonly Queue[];
}

interface Retirement {
  readonly handout: Handout;
  readonly outcome: Outcome;
}

/**
 * Sends and outcomes, from either protocol, that take effect in one commit or not at all. Until then they are only in
 * memory, so it costs no more than its messages would alone. Use it once.
 */
export class Transaction {
  readonly #context: NodeContext;
  readonly #timeout: Alarm;
  #posts: Post[] = [];
  readonly #retirements: Retirement[] = [];
  #bytes = 0;
  /** Why it has been rolled back ahead of its end. Whatever is added after that is rolled back at once. */
  failure: AmqpError | undefined = undefined;

  /** Its time runs from here. */
  constructor(context: NodeContext) {
    const { transactionTimeoutMs } = context.limits;
    this.#context = context;
    this.#timeout = context.timers.after(transactionTimeoutMs, () => this.fail(timedOut(transactionTimeoutMs)));
  }

  /** Look at `failure` afterwards. */
  post(message: HeldMessage, queues: readonly Queue[]): void {
    const { cache, limits } = this.#context;
    if ((this.#bytes += weightOf(message)) > limits.maxTransactionBytes) {
      this.fail(refused("resource-limit-exceeded", `a transaction may hold ${limits.maxTransactionBytes} bytes`));
    }
    if (this.failure !== undefined) return;
    cache.hold(message);
    this.#posts.push({ message, queues });
  }

  retire(handout: Handout, outcome: Outcome): void {
    if (!handout.enlist()) return;
    if (this.failure === undefined) this.#retirements.push({ handout, outcome });
    else handout.onRolledBack();
  }

  /** From now on it cannot commit. */
  fail(cause: AmqpError): void {
    this.failure ??= rolledBack(cause);
    this.rollback();
  }

  /** Resolves when all of it is in effect and synced. Otherwise none of it is, and this rejects. */
  async commit(): Promise<void> {
    this.#timeout.cancel();
    if (this.failure !== undefined) throw this.failure;
    const work = new Work(this.#context);
    for (const { message, queues } of this.#posts) {
      const refusal = work.add(message, queues);
      if (refusal === undefined) continue;
      work.abandon();
      this.fail(refusal);
      throw rolledBack(refusal);
    }
    this.#dropPosts();
    const retirements = this.#retirements.splice(0);
    for (const retirement of retirements) addRetirement(work, retirement);
    await new Promise<void>((resolve, reject) => {
      const onPosted = (failure: AmqpError | undefined): void => {
        for (const { handout, outcome } of retirements) {
          if (failure === undefined) handout.onCommitted(outcome);
          else handout.onRolledBack();
        }
        if (failure === undefined) resolve();
        else reject(rolledBack(failure));
      };
      work.submit({ onPosted });
    });
  }

  rollback(): void {
    this.#timeout.cancel();
    this.#dropPosts();
    for (const { handout } of this.#retirements.splice(0)) handout.onRolledBack();
  }

  #dropPosts(): void {
    for (const { message } of this.#posts) this.#context.cache.letGo(message);
    this.#posts = [];
  }
}

/** The outcomes that give a message back need nothing of the store, and are applied after the commit. */
function addRetirement(work: Work, { handout, outcome }: Retirement): void {
  const { entry, consumer } = handout;
  if (consumer.options.browse === true || consumer.queue.deleted) return;
  if (outcome.kind === "rejected") addDeadLetter(work, consumer.queue, entry.message!, "rejected");
  if (outcome.kind === "rejected" || outcome.kind === "accepted") work.remove(entry);
}
