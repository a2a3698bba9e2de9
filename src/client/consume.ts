import { AmqpError, messageOf } from "../errors/amqp-error.js";
import { streamSourceOf } from "../message/streamed.js";
import type { Delivery, DeliveryHandle } from "./delivery.js";
import * as check from "./options.js";
import { Returns } from "./returns.js";
import type { Logger } from "./runtime.js";
import { type WaitOptions, ignore, onAbort, sleep } from "./waiting.js";

/** Works on one delivery. Returning accepts it, unless the handler gave it an outcome itself. */
export type DeliveryHandler<B> = (delivery: Delivery<B>) => unknown;

/** Options of `consume`. Aborting `signal` stops taking deliveries, and `consume` resolves when its handlers finish. */
export interface ConsumeOptions<B = unknown> extends WaitOptions {
  /** How many handlers may run at once. 1 by default, which keeps the order. */
  readonly concurrency?: number | undefined;
  /**
   * After a throw, waits `delayMs` before giving the delivery back as failed, and rejects it once it has had
   * `attempts`. They are counted by the message's `deliveryCount`, which the sender keeps. If it turns out to keep none,
   * the remaining attempts are made here, without giving the delivery back.
   */
  readonly retry?: { readonly attempts: number; readonly delayMs?: number | undefined } | undefined;
  /** Hears of each throw, and consuming goes on. It may give the delivery an outcome itself. */
  readonly onError?: ((error: unknown, delivery: Delivery<B>) => unknown) | undefined;
}

const retryRule = check.shape({ attempts: check.limit, delayMs: check.duration });

export const checkConsumeOptions = check.shape<ConsumeOptions>({
  concurrency: check.integer(1, 2 ** 30),
  retry: (retry, path) => {
    retryRule(retry, path);
    check.limit((retry as { attempts: unknown }).attempts, `${path}.attempts`);
  },
  onError: check.callback,
  signal: check.signal,
});

/** Where a consumer gets its deliveries. */
export interface DeliverySource<B> {
  /** A buffered one, if there is one. */
  poll(): Delivery<B> | undefined;
  /** Undefined when the link has closed; rejects if it failed. */
  next(signal: AbortSignal): Promise<Delivery<B> | undefined>;
}

/** Runs a handler over deliveries until the link ends, the signal aborts or an error has nowhere else to go. */
export class Consumer<B> {
  readonly #handler: DeliveryHandler<B>;
  readonly #options: ConsumeOptions<B>;
  readonly #logger: Logger | undefined;
  readonly #stop = new AbortController();
  readonly #returns = new Returns();
  #running = 0;
  #onFinished: () => void = ignore;
  #failure: Error | undefined = undefined;

  constructor(handler: DeliveryHandler<B>, options: ConsumeOptions<B>, logger: Logger | undefined) {
    this.#handler = handler;
    this.#options = options;
    this.#logger = logger;
  }

  async run(source: DeliverySource<B>): Promise<void> {
    const { concurrency = 1 } = this.#options;
    const { signal } = this.#stop;
    const stopListening = onAbort(this.#options.signal, () => this.stop());
    try {
      while (!signal.aborted) {
        const delivery = source.poll() ?? (await source.next(signal));
        if (delivery === undefined) break;
        void this.#handle(delivery as DeliveryHandle<B>);
        while (this.#running >= concurrency) await this.#oneFinished();
      }
    } catch (error) {
      if (!signal.aborted) this.#failure = error as AmqpError;
    }
    this.stop();
    while (this.#running > 0) await this.#oneFinished();
    stopListening();
    if (this.#failure !== undefined) throw this.#failure;
  }

  /** Takes no more deliveries, and cuts short the waits before retries. */
  stop(): void {
    this.#stop.abort();
  }

  #oneFinished(): Promise<void> {
    return new Promise((resolve) => (this.#onFinished = resolve));
  }

  async #handle(delivery: DeliveryHandle<B>): Promise<void> {
    this.#running++;
    // Set while the delivery is tried again in place, because its sender does not count attempts.
    let attempts: number | undefined = undefined;
    do {
      delivery.supervise();
      try {
        await this.#handler(delivery);
        const rolledBack = delivery.endSupervision();
        if (!delivery.settled) void (rolledBack ? delivery.modify({ deliveryFailed: true }) : delivery.accept());
        break;
      } catch (error) {
        delivery.endSupervision();
        attempts = await this.#recover(delivery, error, attempts);
      }
    } while (attempts !== undefined);
    this.#running--;
    this.#onFinished();
  }

  /** Returns the number of attempts so far if the handler is to be run again. `earlier` is what it returned last. */
  async #recover(delivery: Delivery<B>, error: unknown, earlier: number | undefined): Promise<number | undefined> {
    // The delivery comes again, so a handler that stopped because it was lost has not failed.
    if (stemsFrom(error, delivery.signal)) return undefined;
    const { retry, onError } = this.#options;
    this.#logger?.warn({ err: error }, "a handler threw");
    try {
      if (onError !== undefined) await onError(error, delivery);
      // Nothing will be retried once it has an outcome, and then only this call can report the error.
      else if (retry === undefined || delivery.settled) this.#fail(error);
    } catch (second) {
      this.#fail(second);
    }
    const { message } = delivery;
    const uncounted = retry === undefined || earlier !== undefined ? undefined : this.#returns.uncounted(message);
    const attempts = (earlier ?? message.deliveryCount + (uncounted ?? 0)) + 1;
    const lastAttempt = retry !== undefined && attempts >= retry.attempts;
    if (!lastAttempt && retry?.delayMs !== undefined && !delivery.settled)
      await sleep(retry.delayMs, this.#stop.signal);
    if (delivery.settled) return undefined;
    if (lastAttempt) return this.#giveUp(delivery, error);
    const inPlace = (earlier !== undefined || uncounted !== undefined) && retry!.attempts !== Infinity;
    if (inPlace && !this.#stop.signal.aborted && !delivery.signal.aborted) {
      if (streamSourceOf(message) === undefined) return attempts;
      // A stream cannot be read again. One that may only look like an earlier one still goes back.
      if (uncounted !== 0) return this.#giveUp(delivery, error);
    }
    if (retry !== undefined) this.#returns.add(message);
    return void delivery.modify({ deliveryFailed: true });
  }

  /** A broker with nowhere to put a rejected message may deliver it again, as Qpid Broker-J does. */
  #giveUp(delivery: Delivery<B>, error: unknown): undefined {
    const returns = this.#returns.addRejected(delivery.message);
    if (returns === 0) return void delivery.reject(messageOf(error));
    if (returns > 1) this.#fail(error, "A rejected message keeps coming back, so give its queue a dead-letter address");
    return void delivery.modify({ deliveryFailed: true, undeliverableHere: true });
  }

  #fail(cause: unknown, event = "A handler threw"): void {
    this.#failure ??= new AmqpError("handler-failed", `${event}: ${messageOf(cause)}`, { cause });
    this.stop();
  }
}

/**
 * Calls that take a signal throw its reason, or an error of their own with the reason as its cause. A
 * transaction ends with the connection that the delivery was lost with.
 */
function stemsFrom(error: unknown, signal: AbortSignal): boolean {
  if (!signal.aborted) return false;
  if (error instanceof AmqpError && error.code.startsWith("transaction-")) return true;
  return error === signal.reason || (check.isObject(error) && error["cause"] === signal.reason);
}
