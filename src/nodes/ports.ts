import type { Delivery } from "../link/delivery.js";
import type { Closure, Link, ReceivingEnd, SendingEnd } from "../link/link.js";

/** A node, as the ends of its links see it. */
export interface Ports {
  readonly streams: boolean;
  readonly outlets: Set<Outlet>;
  onInletJoined(inlet: Inlet): void;
  onDelivery(inlet: Inlet, delivery: Delivery): void;
  onInletClosed(inlet: Inlet): void;
  onOutletFlow(outlet: Outlet): void;
  onOutletClosed(outlet: Outlet, undecided: readonly Delivery[]): void;
}

/** Where one sender's deliveries enter a node. */
export class Inlet implements ReceivingEnd {
  readonly #node: Ports;
  /** The sender is a handle in this process. */
  readonly local: boolean;
  link!: Link;
  /** How many of its deliveries wait in the node. */
  waiting = 0;
  hungry = false;

  constructor(node: Ports, local: boolean) {
    this.#node = node;
    this.local = local;
  }

  get streams(): boolean {
    return this.#node.streams;
  }

  onJoin(link: Link): void {
    this.link = link;
    this.#node.onInletJoined(this);
  }

  hasRoom(): boolean {
    return true;
  }

  onDelivery(delivery: Delivery): void {
    this.#node.onDelivery(this, delivery);
  }

  onDrained(): void {
    // A node never drains its senders.
  }

  onSenderClosed(closure: Closure): void {
    this.link.closeReceiver(closure);
    this.#node.onInletClosed(this);
  }
}

/** Where deliveries leave a node for one receiver. */
export class Outlet implements SendingEnd {
  readonly #node: Ports;
  /** The receiver is a handle in this process. */
  readonly local: boolean;
  link!: Link;
  /** How much of its credit is in the node's total. */
  counted = 0;
  ready = false;

  constructor(node: Ports, local: boolean) {
    this.#node = node;
    this.local = local;
  }

  onJoin(link: Link): void {
    this.link = link;
    this.#node.outlets.add(this);
  }

  onFlow(): void {
    this.#node.onOutletFlow(this);
  }

  onReceiverClosed(closure: Closure, undecided: readonly Delivery[]): void {
    this.link.closeSender(closure);
    this.#node.onOutletClosed(this, undecided);
  }
}
