import type { AmqpError } from "../errors/amqp-error.js";
import { Chain } from "../link/chain.js";
import type { Credit } from "./credit.js";
import type { DeliveryHandle, DeliveryOwner } from "./delivery.js";
import { Waiter } from "./waiter.js";
import { type Deferred, deferred, onAbort, onTimeout } from "./waiting.js";

type Held = DeliveryHandle<unknown>;

/** A receiver's deliveries that have no outcome yet, and the calls that wait for them. */
export class Inbox implements DeliveryOwner {
  readonly #credit: Credit;
  readonly #atMostOnce: boolean;
  readonly #arriving = new Set<Held>();
  /** In order: first those that the application has, then the buffered ones. */
  readonly #deliveries = new Chain<Held>();
  #firstBuffered: Held | undefined = undefined;
  #bufferedCount = 0;
  readonly #waiters = new Chain<Waiter>();
  #unconfirmed = 0;
  #allConfirmed: Deferred<void> | undefined = undefined;
  /** Nothing more will come. */
  ended = false;
  recalled: AmqpError | undefined = undefined;

  constructor(credit: Credit, atMostOnce: boolean) {
    this.#credit = credit;
    this.#atMostOnce = atMostOnce;
  }

  /** Counts a delivery whose message is not ready yet. */
  expect(delivery: Held): void {
    this.#credit.onArrival();
    this.#arriving.add(delivery);
  }

  /** Buffers a delivery that was expected, unless it was lost meanwhile. */
  complete(delivery: Held): void {
    if (this.#arriving.delete(delivery)) this.#buffer(delivery);
  }

  add(delivery: Held): void {
    this.#credit.onArrival();
    this.#buffer(delivery);
  }

  retire(delivery: Held): void {
    if (delivery === this.#firstBuffered) this.#firstBuffered = delivery.next;
    if (this.#deliveries.delete(delivery)) {
      if (!delivery.handed) this.#bufferedCount--;
    } else if (!this.#arriving.delete(delivery)) {
      return;
    }
    this.#credit.onRetired(!delivery.handed);
  }

  countUnconfirmed(change: 1 | -1): void {
    this.#unconfirmed += change;
    if (this.#unconfirmed === 0) this.#allConfirmed?.resolve();
  }

  /** Resolves when the sender has confirmed every exactly-once outcome, or never will. */
  async confirmed(): Promise<void> {
    if (this.#unconfirmed > 0) await (this.#allConfirmed ??= deferred()).promise;
  }

  /** The next delivery, if one is buffered and no call has waited longer for it. */
  poll(): Held | undefined {
    return this.#waiters.size === 0 ? this.take() : undefined;
  }

  /** Calls `read`, which may `take`, once `wanted` deliveries are buffered, the time is over, or no more will come. */
  wait<Result>(wanted: number, read: () => Result, signal?: AbortSignal, waitMs?: number): Promise<Result> {
    const waiter = new Waiter(wanted, read);
    this.#waiters.add(waiter);
    this.#serve();
    if (!this.#waiters.has(waiter) || (signal === undefined && waitMs === undefined)) return waiter.promise;
    const endEarly = (end: () => void): void => {
      this.#waiters.delete(waiter);
      end();
      this.#serve();
    };
    waiter.cancelTimer = onTimeout(waitMs, () => endEarly(() => waiter.wake()));
    waiter.stopListening = onAbort(signal, (error) => endEarly(() => waiter.fail(error)));
    return waiter.promise;
  }

  take(): Held | undefined {
    const delivery = this.#firstBuffered;
    if (delivery === undefined) return undefined;
    this.#firstBuffered = delivery.next;
    this.#bufferedCount--;
    if (!delivery.handOver(this.#atMostOnce)) this.retire(delivery);
    return delivery;
  }

  end(): void {
    this.ended = true;
    this.#serve();
  }

  /** Releases what the application has not seen. */
  recallUnseen(reason: AmqpError): void {
    for (const delivery of [...this.#deliveries.toArray(), ...this.#arriving])
      if (!delivery.handed) delivery.recall(reason);
  }

  recallHanded(reason: AmqpError): void {
    this.recalled = reason;
    for (const delivery of this.#deliveries.toArray()) delivery.recall(reason);
  }

  #buffer(delivery: Held): void {
    this.#deliveries.add(delivery);
    this.#firstBuffered ??= delivery;
    this.#bufferedCount++;
    if (this.#waiters.size > 0) this.#serve();
  }

  #serve(): void {
    for (let waiter = this.#waiters.first; waiter !== undefined; waiter = this.#waiters.first) {
      if (this.#bufferedCount < waiter.wanted && !this.ended) return;
      this.#waiters.delete(waiter);
      waiter.wake();
    }
  }
}
