import type { DeleteConditions, QueueNode } from "../queue/queue-node.js";
import { differenceOf, parseSettings } from "../queue/settings.js";
import { Distributor } from "../routing/distributor.js";
import type { Caller } from "./caller.js";
import { type BindingDefinition, type DistributorDefinition, type QueueDefinition, identityOf } from "./definitions.js";
import { Graph } from "./graph.js";
import { checkLength } from "./names.js";
import { refused } from "./refusals.js";

/** Only the broker makes nodes whose names start with this. */
export const RESERVED_PREFIX = "amq.";
/** What permissions call the distributor that has no name. */
export const DEFAULT_EXCHANGE = "amq.default";

type NodeKind = "queue" | "exchange";

/**
 * A namespace of queues and distributors, as callers may use it. Each call checks the caller's rights, takes effect at
 * once or throws, and is durable when the journal has synced.
 */
export class VirtualHost extends Graph {
  /** Makes the queue, or checks that the one there is the same. With an empty name, the broker chooses one. */
  declareQueue(caller: Caller, asked: QueueDefinition): QueueNode {
    const definition = asked.name === "" ? { ...asked, name: this.newName() } : asked;
    const { name } = definition;
    caller.demand("configure", "queue", name);
    const settings = parseSettings(definition.arguments);
    if (!this.queues.has(name)) {
      if (asked.name !== "") checkName("queue", name);
      if (settings.type === "quorum" && (!asked.durable || asked.exclusive || asked.autoDelete)) {
        throw refused("precondition-failed", "a quorum queue must be durable, and neither exclusive nor auto-delete");
      }
      if (settings.deadLetterExchange !== undefined) {
        caller.demand("read", "queue", name);
        caller.demand("write", "exchange", settings.deadLetterExchange || DEFAULT_EXCHANGE);
      }
      return this.addQueue(definition, definition.exclusive ? caller : undefined);
    }
    const queue = this.#sameQueue(caller, definition);
    queue.touch();
    return queue;
  }

  /**
   * As `declareQueue`, and resolves once every broker has the queue and its counts are up to date. Another broker may
   * have been first with that name, so only then is it certain that the one there is the same.
   */
  async agreeOnQueue(caller: Caller, asked: QueueDefinition): Promise<QueueNode> {
    const queue = this.declareQueue(caller, asked);
    const { name } = queue;
    await this.context.registry.agreed();
    if (this.queues.has(name)) await this.#sameQueue(caller, { ...asked, name }).refresh();
    return queue;
  }

  /** Throws if there is none, or if it is another connection's exclusive queue. Checks no rights. */
  queue(caller: Caller, name: string): QueueNode {
    const queue = this.queues.get(name);
    if (queue === undefined) throw this.missing("queue", name);
    if (queue.definition.exclusive && queue.creator !== caller) throw locked(name);
    return queue;
  }

  /** Says how many messages were ready. There need be no such queue. */
  async deleteQueue(caller: Caller, name: string, conditions: DeleteConditions = {}): Promise<number> {
    caller.demand("configure", "queue", name);
    return this.queues.has(name) ? this.queue(caller, name).deleteIf(conditions) : 0;
  }

  purgeQueue(caller: Caller, name: string): Promise<number> {
    caller.demand("read", "queue", name);
    return this.queue(caller, name).purge();
  }

  /** Makes the distributor, or checks that the one there is the same. */
  declareDistributor(caller: Caller, definition: DistributorDefinition): Distributor {
    const { name } = definition;
    const asked = new Distributor(definition, false);
    refuseDefault(name);
    caller.demand("configure", "exchange", name);
    const existing = this.distributors.get(name);
    if (existing === undefined) {
      checkName("exchange", name);
      if (asked.alternate !== undefined) {
        caller.demand("read", "exchange", name);
        caller.demand("write", "exchange", asked.alternate);
      }
      return this.addDistributor(definition);
    }
    refuseIfDifferent("exchange", name, existing.differenceFrom(asked));
    return existing;
  }

  /** What `agreeOnQueue` is to `declareQueue`. */
  async agreeOnDistributor(caller: Caller, definition: DistributorDefinition): Promise<void> {
    const declared = this.declareDistributor(caller, definition);
    await this.context.registry.agreed();
    refuseIfDifferent("exchange", declared.name, this.distributors.get(declared.name)?.differenceFrom(declared));
  }

  /** Throws if there is none. Checks no rights. */
  distributor(name: string): Distributor {
    const distributor = this.distributors.get(name);
    if (distributor === undefined) throw this.missing("exchange", name);
    return distributor;
  }

  /** The distributor, if the caller may send to it. */
  distributorToWrite(caller: Caller, name: string): Distributor {
    caller.demand("write", "exchange", name || DEFAULT_EXCHANGE);
    const distributor = this.distributor(name);
    if (!distributor.definition.internal) return distributor;
    throw refused("unauthorized-access", `${title("exchange", name)} is internal, and takes no messages from clients`);
  }

  /** There need be no such distributor. */
  deleteDistributor(caller: Caller, name: string, { ifUnused = false } = {}): void {
    refuseDefault(name);
    caller.demand("configure", "exchange", name);
    if (name.startsWith(RESERVED_PREFIX)) throw reserved("exchange", name);
    const distributor = this.distributors.get(name);
    if (distributor === undefined) return;
    if (ifUnused && distributor.outgoing.size > 0)
      throw refused("precondition-failed", `${title("exchange", name)} is in use`);
    this.removeDistributor(distributor);
  }

  bind(caller: Caller, binding: BindingDefinition): void {
    this.#checkBinding(caller, binding);
    checkLength("the key of a binding", binding.key);
    const { source, destination, toQueue } = binding;
    const distributor = this.distributor(source);
    this.addBinding(binding, distributor, toQueue ? this.queue(caller, destination) : this.distributor(destination));
  }

  /** As `bind`, and resolves once every broker has it. Another may have been deleting one of its ends just then. */
  async agreeOnBinding(caller: Caller, binding: BindingDefinition): Promise<void> {
    for (;;) {
      this.bind(caller, binding);
      const agreement = this.context.registry.agreed();
      if (agreement === undefined) return;
      await agreement;
      if (this.distributors.get(binding.source)?.outgoing.has(identityOf(binding)) === true) return;
    }
  }

  /** There need be no such binding. */
  unbind(caller: Caller, binding: BindingDefinition): void {
    this.#checkBinding(caller, binding);
    if (binding.toQueue && this.queues.has(binding.destination)) this.queue(caller, binding.destination);
    const existing = this.distributors.get(binding.source)?.outgoing.get(identityOf(binding));
    if (existing !== undefined) this.removeBindings([existing]);
  }

  /** A name that no client could have chosen, or can guess. */
  newName(): string {
    return `${RESERVED_PREFIX}gen-${this.context.newId()}`;
  }

  #sameQueue(caller: Caller, definition: QueueDefinition): QueueNode {
    const { name } = definition;
    const queue = this.queue(caller, name);
    if (definition.exclusive !== queue.definition.exclusive) throw locked(name);
    const flags = definition.exclusive ? (["autoDelete"] as const) : (["durable", "autoDelete"] as const);
    const difference =
      flags.find((flag) => definition[flag] !== queue.definition[flag]) ??
      differenceOf(parseSettings(definition.arguments), parseSettings(queue.definition.arguments));
    refuseIfDifferent("queue", name, difference);
    return queue;
  }

  #checkBinding(caller: Caller, { source, destination, toQueue }: BindingDefinition): void {
    refuseDefault(source);
    if (!toQueue) refuseDefault(destination);
    caller.demand("write", toQueue ? "queue" : "exchange", destination);
    caller.demand("read", "exchange", source);
  }

  missing(kind: NodeKind, name: string): Error {
    return refused("not-found", `no ${title(kind, name)} in virtual host ${JSON.stringify(this.name)}`);
  }
}

function title(kind: NodeKind, name: string): string {
  return `${kind} ${JSON.stringify(name)}`;
}

function checkName(kind: NodeKind, name: string): void {
  if (name.startsWith(RESERVED_PREFIX)) throw reserved(kind, name);
  checkLength("the name of a queue or an exchange", name);
}

function reserved(kind: NodeKind, name: string): Error {
  return refused(
    "unauthorized-access",
    `${title(kind, name)}: names that start with "${RESERVED_PREFIX}" are the broker's`,
  );
}

function locked(name: string): Error {
  return refused("resource-locked", `${title("queue", name)} is another connection's, or differs in being exclusive`);
}

function refuseDefault(name: string): void {
  if (name === "") throw refused("unauthorized-access", "the default exchange cannot be declared, deleted or bound");
}

function refuseIfDifferent(kind: NodeKind, name: string, difference: string | undefined): void {
  if (difference === undefined) return;
  throw refused("precondition-failed", `${title(kind, name)} exists with another value of ${difference}`);
}
