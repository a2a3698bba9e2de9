import type { AmqpError } from "../../errors/amqp-error.js";
import type { NodeContext } from "../context.js";
import type { Caller } from "../host/caller.js";
import { hostDeleted, refused } from "../host/refusals.js";
import { rolledBack, unknownGlobalId } from "./errors.js";
import { deletionOf } from "./prepared-record.js";
import { type Lock, PreparedTransaction } from "./prepared.js";
import { Transaction, giveBack } from "./transaction.js";

/** What the broker has of one global transaction. */
interface Branch {
  readonly user: string | undefined;
  readonly transaction: Transaction | PreparedTransaction;
}

function mayResolve(caller: Caller, { user }: Branch): boolean {
  return caller.user === user || caller.rights.administers;
}

/** A virtual host's transactions that have a global id, from their declare until they are committed or rolled back. */
export class GlobalTransactions {
  readonly #context: NodeContext;
  readonly #host: string;
  readonly #branches = new Map<string, Branch>();
  /** By global id: the end of the step that is on its way to the store. Never rejects. */
  readonly #steps = new Map<string, Promise<unknown>>();
  #preparedCount = 0;
  #preparedBytes = 0;
  #cleared = false;

  constructor(context: NodeContext, host: string) {
    this.#context = context;
    this.#host = host;
  }

  begin({ user }: Caller, globalId: string): Transaction {
    if (this.#branches.has(globalId)) {
      throw refused("resource-locked", `the global id ${JSON.stringify(globalId)} belongs to another transaction`);
    }
    const transaction = new Transaction(this.#context);
    this.#branches.set(globalId, { user, transaction });
    return transaction;
  }

  /** Frees the id of a transaction that is no longer open. */
  forget(globalId: string, transaction: Transaction): void {
    if (this.#branches.get(globalId)?.transaction === transaction) this.#branches.delete(globalId);
  }

  /** Follows `forget`, and resolves once it is synced. Otherwise the transaction has been rolled back, and this rejects. */
  async prepare({ user }: Caller, globalId: string, transaction: Transaction): Promise<void> {
    if (this.#cleared) transaction.fail(hostDeleted(this.#host));
    const { posts, retirements } = transaction.handOver();
    const locks = [...retirements].flatMap(([{ entry, consumer }, outcome]): Lock[] => {
      return consumer.options.browse === true || entry.owner.deleted ? [] : [{ entry, outcome, consumer }];
    });
    const identity = { host: this.#host, globalId, user, preparedAt: Date.now() };
    const prepared = new PreparedTransaction(this.#context, identity, posts, locks);
    await this.#step(globalId, async () => {
      try {
        const refusal = this.#add(prepared) ?? this.#excess();
        if (refusal !== undefined) throw refusal;
        await prepared.store();
      } catch (error) {
        this.#remove(prepared);
        prepared.dropPosts();
        giveBack(retirements);
        throw rolledBack(error as AmqpError);
      }
      for (const handout of retirements.keys()) handout.onPrepared();
    });
  }

  recover(prepared: PreparedTransaction): void {
    this.#add(prepared);
  }

  /** Commits a prepared transaction, or rolls back any. After a rollback it is certain never to be prepared. */
  async resolve(caller: Caller, globalId: string, fail: boolean): Promise<void> {
    while (this.#steps.has(globalId)) await this.#steps.get(globalId);
    const branch = this.#branches.get(globalId);
    if (branch === undefined) throw unknownGlobalId(globalId);
    const title = `transaction ${JSON.stringify(globalId)}`;
    if (!mayResolve(caller, branch)) {
      throw refused("unauthorized-access", `${title} is another user's, and only an administrator may resolve that`);
    }
    const { user, transaction } = branch;
    if (transaction instanceof Transaction) {
      if (!fail) throw refused("precondition-failed", `${title} has not been prepared`);
      this.forget(globalId, transaction);
      return transaction.fail(refused("precondition-failed", `${title} was rolled back by its global id`));
    }
    await this.#step(globalId, async () => {
      await (fail ? transaction.rollback() : transaction.commit());
      this.#remove(transaction);
    });
    if (caller.user === user) return;
    const details = { virtualHost: this.#host, globalId, user, administrator: caller.user };
    this.#context.log("info", details, `an administrator ${fail ? "rolled back" : "committed"} a transaction`);
  }

  /** Those that the caller may resolve, oldest first. It waits for the steps that had been asked for before it. */
  async prepared(caller: Caller): Promise<PreparedTransaction[]> {
    const known = [...this.#branches];
    await Promise.all(this.#steps.values());
    return known
      .filter(([globalId, branch]) => this.#branches.get(globalId) === branch && mayResolve(caller, branch))
      .flatMap(([, { transaction }]) => (transaction instanceof Transaction ? [] : [transaction]))
      .sort((one, other) => one.identity.preparedAt - other.identity.preparedAt);
  }

  /** For a virtual host that is being deleted. The records go in the same commit as its own. */
  clear(): void {
    this.#cleared = true;
    for (const [globalId, branch] of this.#branches) {
      const { transaction } = branch;
      if (transaction instanceof Transaction) continue;
      this.#context.journal.insist(deletionOf(transaction.identity));
      void Promise.resolve(this.#steps.get(globalId)).then(() => {
        if (this.#branches.get(globalId) !== branch) return;
        this.#remove(transaction);
        transaction.dropPosts();
      });
    }
  }

  #step(globalId: string, work: () => Promise<void>): Promise<void> {
    const step = work();
    const end = (): boolean => this.#steps.delete(globalId);
    this.#steps.set(globalId, step.then(end, end));
    return step;
  }

  /** Returns why a queue would not take its messages, if one would not. */
  #add(transaction: PreparedTransaction): AmqpError | undefined {
    const { globalId, user } = transaction.identity;
    this.#branches.set(globalId, { user, transaction });
    this.#preparedCount++;
    this.#preparedBytes += transaction.bytes;
    return transaction.reserve();
  }

  #remove({ identity, bytes }: PreparedTransaction): void {
    this.#branches.delete(identity.globalId);
    this.#preparedCount--;
    this.#preparedBytes -= bytes;
  }

  #excess(): AmqpError | undefined {
    const { maxPreparedTransactions: count, maxPreparedBytes: bytes } = this.#context.limits;
    if (this.#preparedCount <= count && this.#preparedBytes <= bytes) return undefined;
    const limit =
      this.#preparedCount > count ? `${count} prepared transactions` : `${bytes} bytes in prepared transactions`;
    return refused("resource-limit-exceeded", `a virtual host may have ${limit}`);
  }
}
