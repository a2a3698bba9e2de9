import { AmqpError } from "../errors/amqp-error.js";
import type { Delivery } from "../link/delivery.js";
import { Deque } from "../link/deque.js";
import type { Closure } from "../link/link.js";
import type { Scheduler, Task } from "../link/scheduler.js";
import { RELEASED } from "../message/delivery-state.js";
import { Inlet, Outlet, type Ports } from "./ports.js";

/** The most credit that the senders of one node share. */
const MAX_WINDOW = 10_000;
/** What holding a message costs beyond its bytes. */
const OVERHEAD_BYTES = 256;

interface Waiting {
  readonly delivery: Delivery;
  /** Whose window it takes up. A delivery that a receiver handed back takes up nobody's. */
  readonly inlet: Inlet | undefined;
}

/**
 * Joins the senders on an address to its receivers, and stores nothing. It passes each delivery on as it is, so the
 * outcome that a sender sees is the receiving application's.
 */
export class DirectNode implements Ports, Task {
  readonly #scheduler: Scheduler;
  readonly #maxWaitingBytes: number;
  readonly #onPortClosed: (port: Inlet | Outlet) => void;
  readonly inlets = new Set<Inlet>();
  readonly outlets = new Set<Outlet>();
  /** Outlets that may be able to take a delivery, next in turn first. */
  readonly #ready = new Deque<Outlet>();
  readonly #waiting = new Deque<Waiting>();
  /** Inlets that have used credit since they were last given any. */
  readonly #hungry = new Deque<Inlet>();
  readonly #draining = new Set<Outlet>();
  #waitingBytes = 0;
  /** The credit of all outlets together. */
  #demand = 0;
  #progressed = false;
  scheduled = false;

  constructor(scheduler: Scheduler, maxWaitingBytes: number, onPortClosed: (port: Inlet | Outlet) => void) {
    this.#scheduler = scheduler;
    this.#maxWaitingBytes = maxWaitingBytes;
    this.#onPortClosed = onPortClosed;
  }

  get streams(): boolean {
    for (const outlet of this.outlets) if (outlet.link.streams) return true;
    return false;
  }

  openInlet(local: boolean): Inlet {
    return new Inlet(this, local);
  }

  openOutlet(local: boolean): Outlet {
    return new Outlet(this, local);
  }

  onInletJoined(inlet: Inlet): void {
    this.inlets.add(inlet);
    this.#feed(inlet);
  }

  onDelivery(inlet: Inlet, delivery: Delivery): void {
    if (this.#waiting.length > 0 || !this.#dispatch(delivery)) {
      const wasFull = this.#full;
      delivery.holder = undefined;
      this.#waiting.push({ delivery, inlet });
      this.#waitingBytes += weightOf(delivery);
      inlet.waiting++;
      if (this.#full && !wasFull) this.#takeCreditBack();
    }
    this.#feed(inlet);
  }

  onOutletFlow(outlet: Outlet): void {
    this.#recount(outlet);
    if (!outlet.ready) this.#ready.push(outlet);
    outlet.ready = true;
    this.#dispatchWaiting();
    for (let count = this.#hungry.length; count > 0 && this.#demand > 0; count--) {
      const inlet = this.#hungry.shift()!;
      inlet.hungry = false;
      this.#feed(inlet, true);
    }
    if (!outlet.link.draining) return;
    this.#draining.add(outlet);
    this.#scheduler.defer(this);
  }

  /** Ends drains, once the senders in this process have had their turn and nothing more came of it. */
  run(): void {
    const progressed = this.#progressed;
    this.#progressed = false;
    if (progressed) return this.#scheduler.defer(this);
    for (const outlet of this.#draining) {
      // With messages still waiting, the outlet lacks room, and will call again when it has some.
      if (this.#waiting.length === 0) outlet.link.idle();
      this.#recount(outlet);
    }
    this.#draining.clear();
  }

  onInletClosed(inlet: Inlet): void {
    if (!this.inlets.delete(inlet)) return;
    sweep(this.#hungry, this.inlets);
    this.#onPortClosed(inlet);
  }

  onOutletClosed(outlet: Outlet, undecided: readonly Delivery[]): void {
    for (const delivery of undecided.toReversed()) {
      if (delivery.exposed && delivery.guarantee !== "at-least-once") {
        delivery.fail(new AmqpError("outcome-unknown", "The receiver left without giving the message an outcome"));
      } else {
        this.#waiting.unshift({ delivery, inlet: undefined });
        this.#waitingBytes += weightOf(delivery);
      }
    }
    if (!this.outlets.delete(outlet)) return this.releaseWaiting();
    sweep(this.#ready, this.outlets);
    this.#recount(outlet);
    this.#dispatchWaiting();
    if (this.outlets.size === 0) this.#takeCreditBack();
    this.#onPortClosed(outlet);
  }

  /** Gives every waiting message back to its sender. */
  releaseWaiting(): void {
    for (const { delivery, inlet } of this.#waiting.takeAll()) {
      if (inlet !== undefined) inlet.waiting--;
      delivery.discardChunks();
      delivery.settle(RELEASED);
    }
    this.#waitingBytes = 0;
  }

  /** Closes every link that is left. */
  close(closure: Closure): void {
    const inlets = [...this.inlets];
    const outlets = [...this.outlets];
    this.inlets.clear();
    this.outlets.clear();
    this.releaseWaiting();
    for (const { link } of inlets) link.closeReceiver(closure);
    for (const { link } of outlets) link.closeSender(closure);
  }

  get #full(): boolean {
    return this.#waitingBytes >= this.#maxWaitingBytes;
  }

  #dispatch(delivery: Delivery): boolean {
    const ready = this.#ready;
    for (let outlet = ready.first; outlet !== undefined; outlet = ready.first) {
      if (outlet.link.canSend()) {
        if (ready.length > 1) ready.push(ready.shift()!);
        this.#progressed = true;
        outlet.link.send(delivery);
        this.#recount(outlet);
        return true;
      }
      ready.shift();
      outlet.ready = false;
    }
    return false;
  }

  #dispatchWaiting(): void {
    for (let next = this.#waiting.first; next !== undefined; next = this.#waiting.first) {
      const { delivery, inlet } = next;
      if (delivery.abandoned === undefined && !this.#dispatch(delivery)) return;
      this.#waiting.shift();
      this.#waitingBytes -= weightOf(delivery);
      if (inlet === undefined) continue;
      inlet.waiting--;
      this.#feed(inlet);
    }
  }

  #recount(outlet: Outlet): void {
    const credit = outlet.link.open ? Math.min(outlet.link.credit, MAX_WINDOW) : 0;
    this.#demand += credit - outlet.counted;
    outlet.counted = credit;
  }

  /** Gives a sender its share of the receivers' credit: at least one, while any receiver has some. */
  #feed(inlet: Inlet, eagerly = false): void {
    const { link } = inlet;
    const share = this.#full ? 0 : Math.ceil(Math.min(this.#demand, MAX_WINDOW) / this.inlets.size);
    const wanted = share - inlet.waiting;
    if (wanted > link.credit && (eagerly || link.credit * 2 < wanted)) return link.grant(wanted);
    // One with messages waiting is fed as they leave.
    const satisfied = eagerly && (link.credit > 0 || (inlet.waiting > 0 && !this.#full));
    if (inlet.hungry || satisfied || !link.open) return;
    inlet.hungry = true;
    this.#hungry.push(inlet);
  }

  #takeCreditBack(): void {
    for (const inlet of this.inlets) {
      if (inlet.link.credit > 0) inlet.link.grant(0);
      this.#feed(inlet);
    }
  }
}

/** On a quiet address nothing else takes closed links off a queue. Waiting until they are half of it keeps this linear. */
function sweep<Port>(queue: Deque<Port>, open: ReadonlySet<Port>): void {
  if (queue.length > 2 * open.size) queue.retain((port) => open.has(port));
}

function weightOf({ payload }: Delivery): number {
  return payload.length + OVERHEAD_BYTES;
}
