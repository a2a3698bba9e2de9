import type { AmqpError } from "../errors/amqp-error.js";
import { Chain } from "../link/chain.js";
import type { Credit } from "./credit.js";
import type { DeliveryHandle, DeliveryOwner } from "./delivery.js";
import { type Deferred, deferred, onAbort, onTimeout } from "./waiting.js";

type Held = DeliveryHandle<unknown>;

interface Waiter {
  readonly wanted: number;
  wake(): void;
}

/** A receiver's deliveries that have no outcome yet, and the calls that wait for them. */
export class Inbox implements DeliveryOwner {
  readonly #credit: Credit;
  readonly #atMostOnce: boolean;
  readonly #arriving = new Set<Held>();
  /** In order: first those that the application has, then the buffered ones. */
  readonly #deliveries = new Chain<Held>();
  #firstBuffered: Held | undefined = undefined;
  #bufferedCount = 0;
  readonly #waiters = new Set<Waiter>();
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
    return this.#waiters.size === 0 ? this.#take() : undefined;
  }

  /** Resolves with up to `wanted` deliveries: when there are that many, the time is over, or no more will come. */
  wait(wanted: number, waitMs: number | undefined, signal: AbortSignal | undefined): Promise<Held[]> {
    const { promise, resolve, reject } = deferred<Held[]>();
    const waiter = {
      wanted,
      wake: (): void => {
        leave();
        resolve(Array.from({ length: Math.min(wanted, this.#bufferedCount) }, () => this.#take()!));
      },
    };
    const cancelTimer = onTimeout(waitMs, () => {
      waiter.wake();
      this.#serve();
    });
    const stopListening = onAbort(signal, (error) => {
      leave();
      reject(error);
      this.#serve();
    });
    const leave = (): void => {
      this.#waiters.delete(waiter);
      cancelTimer();
      stopListening();
    };
    this.#waiters.add(waiter);
    this.#serve();
    return promise;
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
    for (const waiter of this.#waiters) {
      if (this.#bufferedCount < waiter.wanted && !this.ended) return;
      waiter.wake();
    }
  }

  #take(): Held | undefined {
    const delivery = this.#firstBuffered;
    if (delivery === undefined) return undefined;
    this.#firstBuffered = delivery.next;
    this.#bufferedCount--;
    if (!delivery.handOver(this.#atMostOnce)) this.retire(delivery);
    return delivery;
  }
}
