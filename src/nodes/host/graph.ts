import type { NodeContext } from "../context.js";
import type { HeldMessage } from "../held/held-message.js";
import { addCounts, noCounts } from "../queue/counts.js";
import { type Home, Queue } from "../queue/queue.js";
import { type Binding, Distributor } from "../routing/distributor.js";
import { Router } from "../routing/router.js";
import { GlobalTransactions } from "../transactions/global-transactions.js";
import type { Caller } from "./caller.js";
import {
  BUILT_IN,
  type BindingDefinition,
  type Definitions,
  type DistributorDefinition,
  type Kind,
  type QueueDefinition,
  keyOf,
  recordOf,
} from "./definitions.js";
import { hostDeleted, refused } from "./refusals.js";

/** A virtual host's nodes and bindings, kept in step with the store. It asks nobody's permission. */
export class Graph implements Home {
  readonly context: NodeContext;
  readonly name: string;
  readonly globalTransactions: GlobalTransactions;
  readonly #queues = new Map<string, Queue>();
  readonly #distributors = new Map<string, Distributor>();
  readonly #router = new Router(this.#queues, this.#distributors);
  /** For each exclusive queue, how to stop waiting for its connection's end. */
  readonly #forgetOwner = new Map<Queue, () => void>();
  /** Of the queues that are gone, so that totals never fall. */
  readonly pastCounts = noCounts();
  /** The nodes that `allOrNothing` would take back. */
  #made: (Queue | Distributor)[] | undefined = undefined;
  #cleared = false;
  /** What is added now has come from the store. */
  recovering = false;

  constructor(context: NodeContext, name: string) {
    this.context = context;
    this.name = name;
    this.globalTransactions = new GlobalTransactions(context, name);
    for (const [builtIn, type] of Object.entries(BUILT_IN)) {
      const definition = { name: builtIn, type, durable: true, autoDelete: false, internal: false, arguments: {} };
      this.#distributors.set(builtIn, new Distributor(definition, context.journal.persistent));
    }
  }

  get queues(): ReadonlyMap<string, Queue> {
    return this.#queues;
  }

  get distributors(): ReadonlyMap<string, Distributor> {
    return this.#distributors;
  }

  /** The queues that a message reaches from the distributor that its envelope names. */
  route(message: HeldMessage, keys: readonly string[]): Queue[] {
    return this.#router.route(message, keys);
  }

  /** Runs the step, and if that throws, removes the nodes that it has made. */
  allOrNothing<T>(step: () => T): T {
    const made: (Queue | Distributor)[] = (this.#made = []);
    try {
      return step();
    } catch (error) {
      for (const node of made) {
        if (node instanceof Queue) this.removeQueue(node);
        else this.removeDistributor(node);
      }
      throw error;
    } finally {
      this.#made = undefined;
    }
  }

  /** There must be none of that name. */
  addQueue(definition: QueueDefinition, creator: Caller | undefined, number = this.context.newQueueNumber()): Queue {
    this.#demandLife();
    const queue = new Queue(this.context, this, definition, number);
    // First, because it throws if the arguments cannot be encoded.
    if (queue.persistent) this.#keep("queue", { ...definition, number });
    this.#queues.set(queue.name, queue);
    this.#made?.push(queue);
    queue.members.touch();
    if (creator === undefined || !definition.exclusive) return queue;
    queue.creator = creator;
    const forget = creator.onLeave(() => this.removeQueue(queue));
    if (!queue.deleted) this.#forgetOwner.set(queue, forget);
    return queue;
  }

  removeQueue(queue: Queue): void {
    if (queue.deleted) return;
    this.#queues.delete(queue.name);
    addCounts(this.pastCounts, queue.counts);
    this.#forgetOwner.get(queue)?.();
    this.#forgetOwner.delete(queue);
    if (queue.persistent) this.#discard("queue", { ...queue.definition, number: queue.number });
    queue.delete();
    this.removeBindings(queue.bindings);
  }

  /** There must be none of that name. */
  addDistributor(definition: DistributorDefinition): Distributor {
    this.#demandLife();
    const distributor = new Distributor(definition, this.context.journal.persistent);
    if (distributor.persistent) this.#keep("distributor", definition);
    this.#distributors.set(distributor.name, distributor);
    this.#made?.push(distributor);
    return distributor;
  }

  removeDistributor(distributor: Distributor): void {
    this.removeBindings(this.#takeOut(distributor));
  }

  addBinding(definition: BindingDefinition, source: Distributor, target: Queue | Distributor): void {
    const isNew = source.bind(definition, target) !== undefined;
    if (isNew && source.persistent && target.persistent) this.#keep("binding", definition);
  }

  /** An auto-delete distributor goes with the last binding from it, which can set off others. */
  removeBindings(bindings: Iterable<Binding>): void {
    const doomed = new Set(bindings);
    for (const binding of doomed) {
      const { source, target, definition } = binding;
      source.unbind(binding);
      if (source.persistent && target.persistent) this.#discard("binding", definition);
      if (!source.definition.autoDelete || source.outgoing.size > 0 || this.context.stopping) continue;
      for (const next of this.#takeOut(source)) doomed.add(next);
    }
  }

  /** Removes every node, with its messages, and every prepared transaction. No more can be made. */
  clear(): void {
    this.#cleared = true;
    this.globalTransactions.clear();
    for (const queue of this.#queues.values()) this.removeQueue(queue);
    for (const distributor of this.#distributors.values()) this.removeDistributor(distributor);
  }

  /** A client's requests can outlast its virtual host, and a record without its host would stop the next start. */
  #demandLife(): void {
    if (this.#cleared) throw hostDeleted(this.name);
  }

  /** Returns the bindings that have to go with it. */
  #takeOut(distributor: Distributor): Binding[] {
    const { name, definition, persistent, feeders, outgoing, bindings } = distributor;
    if (this.#distributors.get(name) !== distributor) return [];
    this.#distributors.delete(name);
    if (persistent) this.#discard("distributor", definition);
    for (const feeder of feeders)
      feeder.close(refused("resource-deleted", `exchange ${JSON.stringify(name)} has been deleted`));
    return [...outgoing.values(), ...bindings];
  }

  #keep<K extends Kind>(kind: K, definition: Definitions[K]): void {
    if (!this.recovering) this.context.journal.insist({ kind: "put", record: recordOf(kind, this.name, definition) });
  }

  #discard<K extends Kind>(kind: K, definition: Definitions[K]): void {
    this.context.journal.insist({ kind: "delete", record: { kind, key: keyOf(this.name, definition) } });
  }
}
