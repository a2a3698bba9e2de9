import { AmqpError } from "../errors/amqp-error.js";
import { type AttachRequest, type LinkTerms, type Role, nodeTerminus, refusal } from "../link/attach.js";
import type { Scheduler } from "../link/scheduler.js";
import { DirectNode } from "./direct-node.js";
import { Inlet, type Outlet } from "./ports.js";

/** Addresses that start with this are made by us, so one that does not exist never will. */
const DYNAMIC_PREFIX = "$dynamic/";

export interface DirectLimits {
  /** How many remote links may wait on addresses that have nobody at the other side. */
  readonly maxWaitingLinks: number;
  /** How much may wait at one address for a receiver to have credit. */
  readonly maxWaitingBytes: number;
}

interface Entry {
  readonly node: DirectNode;
  /** How many of its links are handles in this process. */
  readonly local: Record<Role, number>;
  /** How many of its links count against `maxWaitingLinks`. */
  waitingLinks: number;
  /** For a dynamic node, the link that it lives and dies with. */
  creator: Inlet | Outlet | undefined;
  /** What the clients' links here asked for, until anything has attached at the other side. */
  early: Map<Inlet | Outlet, AttachRequest> | undefined;
}

/** A peer's direct nodes by address. A node exists while it has links. */
export class DirectNodes {
  readonly #scheduler: Scheduler;
  readonly #limits: DirectLimits;
  readonly #newId: () => string;
  readonly #entries = new Map<string, Entry>();
  #waitingLinks = 0;

  constructor(scheduler: Scheduler, limits: DirectLimits, newId: () => string) {
    this.#scheduler = scheduler;
    this.#limits = limits;
    this.#newId = newId;
  }

  /** Whether this attach is ours to answer: its address is dynamic, or a local handle is at the other side. */
  claims({ role, terms }: AttachRequest): boolean {
    const { address, dynamic } = nodeTerminus(role, terms) ?? {};
    if (dynamic === true || address?.startsWith(DYNAMIC_PREFIX) === true) return true;
    return address !== undefined && (this.#entries.get(address)?.local[opposite(role)] ?? 0) > 0;
  }

  attach(request: AttachRequest): void {
    const { role, terms, remote } = request;
    const { dynamic = false, address: given } = nodeTerminus(role, terms) ?? {};
    const address = dynamic ? DYNAMIC_PREFIX + this.#newId() : given;
    if (address === undefined) return request.refuse(refusal("amqp:not-implemented", "a link here needs an address"));
    const objection = dynamic ? undefined : this.#objection(request, address);
    if (objection !== undefined) return request.refuse(objection);

    const entry = this.#entries.get(address) ?? this.#create(address);
    const local = remote === undefined;
    const answer = answerFor(role, terms, address, dynamic);
    const track = (port: Inlet | Outlet): void => {
      if (dynamic) entry.creator = port;
      if (local) entry.local[role]++;
      else entry.early?.set(port, request);
    };
    if (request.role === "sender") {
      const inlet = entry.node.openInlet(local);
      track(inlet);
      request.accept(inlet, answer);
    } else {
      const outlet = entry.node.openOutlet(local);
      track(outlet);
      request.accept(outlet, answer);
    }
    this.#recount(entry);
  }

  /** Lets go of the clients' links that have never had a partner, so that something else can accept them. */
  takeUnserved(): AttachRequest[] {
    const requests: AttachRequest[] = [];
    for (const [address, entry] of this.#entries) {
      if (entry.early === undefined || entry.local.sender + entry.local.receiver > 0) continue;
      requests.push(...entry.early.values());
      entry.node.inlets.clear();
      entry.node.outlets.clear();
      this.#recount(entry);
      this.#entries.delete(address);
    }
    return requests;
  }

  /** Gives every waiting message back to its sender. */
  releaseWaiting(): void {
    for (const { node } of this.#entries.values()) node.releaseWaiting();
  }

  #objection({ role, terms, remote }: AttachRequest, address: string): AmqpError | undefined {
    if (nodeTerminus(role, terms)?.capabilities?.includes("topic") === true) {
      return refusal("amqp:not-implemented", "a peer with no broker has no topics");
    }
    const entry = this.#entries.get(address);
    if (address.startsWith(DYNAMIC_PREFIX)) {
      if (entry === undefined) return refusal("amqp:not-found", "that dynamic address no longer exists");
      const creatorRole = entry.creator instanceof Inlet ? "sender" : "receiver";
      if (role === "receiver" && creatorRole === "receiver") {
        return refusal("amqp:resource-locked", "only the link that made a dynamic address receives from it");
      }
    }
    const partners = role === "sender" ? entry?.node.outlets : entry?.node.inlets;
    if (remote === undefined || (partners?.size ?? 0) > 0) return undefined;
    const { maxWaitingLinks } = this.#limits;
    if (this.#waitingLinks < maxWaitingLinks) return undefined;
    return refusal("amqp:resource-limit-exceeded", `${maxWaitingLinks} links already wait on unserved addresses`);
  }

  #create(address: string): Entry {
    const onPortClosed = (port: Inlet | Outlet): void => this.#onPortClosed(address, entry, port);
    const node = new DirectNode(this.#scheduler, this.#limits.maxWaitingBytes, onPortClosed);
    const entry: Entry = {
      node,
      local: { sender: 0, receiver: 0 },
      waitingLinks: 0,
      creator: undefined,
      early: new Map(),
    };
    this.#entries.set(address, entry);
    return entry;
  }

  #onPortClosed(address: string, entry: Entry, port: Inlet | Outlet): void {
    const { node } = entry;
    entry.early?.delete(port);
    if (port.local) entry.local[port instanceof Inlet ? "sender" : "receiver"]--;
    if (port === entry.creator) {
      const details = { condition: "amqp:resource-deleted", description: "the dynamic address is gone" };
      node.close({ error: new AmqpError("link-detached", "The dynamic address is gone", details), destroy: true });
    }
    this.#recount(entry);
    if (node.inlets.size + node.outlets.size > 0) return;
    node.releaseWaiting();
    this.#entries.delete(address);
  }

  #recount(entry: Entry): void {
    const { inlets, outlets } = entry.node;
    const unserved = entry.creator === undefined && (inlets.size === 0 || outlets.size === 0);
    if (!unserved) entry.early = undefined;
    const waitingLinks = unserved ? inlets.size + outlets.size - entry.local.sender - entry.local.receiver : 0;
    this.#waitingLinks += waitingLinks - entry.waitingLinks;
    entry.waitingLinks = waitingLinks;
  }
}

function opposite(role: Role): Role {
  return role === "sender" ? "receiver" : "sender";
}

/** Says what the node really is (section 2.6.3): not durable, with no filter, and its messages move. */
export function answerFor(
  role: Role,
  asked: LinkTerms,
  address: string | undefined,
  dynamic = false,
): Partial<LinkTerms> {
  const capabilities = nodeTerminus(role, asked)?.capabilities?.filter((name) => /^(temporary-)?queue$/.test(name));
  if (role === "sender") return { target: { kind: "target", address, dynamic, capabilities } };
  const { defaultOutcome, outcomes } = asked.source ?? {};
  return {
    source: { kind: "source", address, dynamic, capabilities, distributionMode: "move", defaultOutcome, outcomes },
  };
}
