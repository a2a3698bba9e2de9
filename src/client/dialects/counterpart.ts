import { invalidArgument } from "../../errors/amqp-error.js";
import type { LinkTerms, Role } from "../../link/attach.js";
import { type Address, isSpelt } from "../address.js";
import type { ConnectOptions } from "../connect-options.js";
import { type ReceiverOptions, guaranteeOf } from "../link-options.js";
import { randomId } from "../random-id.js";
import type { Uplink } from "../uplink.js";
import { type Dialect, type Spelling, need, unsupported } from "./dialect.js";
import { DIALECTS, recognise } from "./dialects.js";
import { filterOptionIn, filtersFor } from "./filters.js";

/** What a link asks of the peer that is connected now. */
export interface Plan {
  readonly terms: LinkTerms;
  /** Undefined where the address is sent as it is. */
  readonly spelling: Spelling | undefined;
}

/** The peer of a client's connection, which failing over can change, and how things are said to it. */
export class Counterpart {
  readonly #uplink: Uplink;
  readonly #named: Dialect | undefined;
  readonly #containerIdGiven: boolean;
  #sharedLinks = 0;

  constructor(uplink: Uplink, { dialect, containerId }: ConnectOptions) {
    this.#uplink = uplink;
    this.#named = dialect && DIALECTS[dialect];
    this.#containerIdGiven = containerId !== undefined;
  }

  /** That of the peer that is connected, or was last. */
  get dialect(): Dialect {
    const { wire, server } = this.#uplink.last;
    return this.#named ?? server.azure?.dialect ?? recognise(wire.engine.remote!, server.endpoint.host);
  }

  offers(capability: string): boolean {
    return this.#uplink.last.wire.engine.remote!.offeredCapabilities.includes(capability);
  }

  /** The terms with the address and the filters spelt. Options that the user gave for the terminus have the last word. */
  plan(role: Role, address: Address, options: ReceiverOptions, given: LinkTerms): Plan {
    const { dialect } = this;
    const terms = role === "receiver" ? withSettleMode(dialect, options, given) : given;
    if (role === "sender" && address === null && options.target === undefined && !this.offers("ANONYMOUS-RELAY")) {
      throw unsupported(dialect, "senders with no address", "it does not offer ANONYMOUS-RELAY");
    }
    if (!isSpelt(address) && filterOptionIn(options) === undefined) return { terms, spelling: undefined };
    const spelling = isSpelt(address) ? this.spell(role, address) : undefined;
    const { terminus = { address: (address as string | null) ?? undefined }, desiredCapabilities = [] } =
      spelling ?? {};
    const spelt: LinkTerms = {
      ...terms,
      name: options.name ?? spelling?.linkName ?? terms.name,
      desiredCapabilities: [...new Set([...terms.desiredCapabilities, ...desiredCapabilities])],
    };
    if (role === "sender")
      return { spelling, terms: { ...spelt, target: { ...terminus, ...options.target, kind: "target" } } };
    const browsing = options.browse === true && need(dialect, "browsing", dialect.browse);
    const filter = { ...filtersFor(dialect, options), ...options.source?.filter };
    const source = {
      ...terminus,
      ...(browsing && { distributionMode: "copy" }),
      ...options.source,
      filter: Object.keys(filter).length > 0 ? filter : undefined,
    };
    return { spelling, terms: { ...spelt, source: { ...source, kind: "source" } } };
  }

  spell(role: Role, address: Exclude<Address, string | null>, ordinal?: number): Spelling {
    const { dialect } = this;
    const spelling = this.#spell(dialect, role, address, ordinal);
    if (spelling.needs !== undefined && !this.offers(spelling.needs)) {
      throw unsupported(dialect, "this kind of subscription", `it does not offer ${spelling.needs}`);
    }
    if (spelling.perContainer === true && !this.#containerIdGiven) {
      throw invalidArgument(
        "A durable subscription that is not shared belongs to one container id: pass containerId to connect, or shared: true",
      );
    }
    return spelling;
  }

  #spell(dialect: Dialect, role: Role, address: Exclude<Address, string | null>, ordinal?: number): Spelling {
    if ("queue" in address) return dialect.queue(address.queue);
    if ("temporary" in address) return need(dialect, "temporary queues", dialect.temporaryQueue);
    if ("exchange" in address) {
      const { exchange, routingKey } = address;
      if (role === "sender") return need(dialect, "exchanges", dialect.toExchange)(exchange, routingKey);
      return need(dialect, "exchanges", dialect.fromExchange)(exchange, routingKey ?? "", randomId());
    }
    const { topic } = address;
    if (role === "sender") return dialect.toTopic(topic);
    if ("subscription" in address && (address.shared === true || address.durable !== false)) {
      const { subscription: name, shared = false, durable = true } = address;
      const { containerId } = this.#uplink.dialer;
      ordinal ??= shared ? ++this.#sharedLinks : 1;
      const spelling = dialect.subscription({ topic, name, shared, durable, containerId, ordinal });
      return need(dialect, "this kind of subscription", spelling);
    }
    return need(dialect, "receiving straight from a topic", dialect.fromTopic)(topic, randomId());
  }
}

function withSettleMode(dialect: Dialect, options: ReceiverOptions, terms: LinkTerms): LinkTerms {
  if (options.rcvSettleMode !== undefined || guaranteeOf(options) !== "at-least-once") return terms;
  return { ...terms, rcvSettleMode: dialect.confirmsOutcomes === true ? "second" : "first" };
}
