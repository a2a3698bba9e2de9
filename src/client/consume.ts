import { AmqpError, messageOf } from "../errors/amqp-error.js";
import type { Delivery } from "./delivery.js";
import * as check from "./options.js";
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
   * `attempts`. They are counted by the message's `deliveryCount`, which the sender keeps.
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
        void this.#handle(delivery);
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

  async #handle(delivery: Delivery<B>): Promise<void> {
    this.#running++;
    try {
      await this.#handler(delivery);
      if (!delivery.settled) void delivery.accept();
    } catch (error) {
      await this.#recover(delivery, error);
    }
    this.#running--;
    this.#onFinished();
  }

  async #recover(delivery: Delivery<B>, error: unknown): Promise<void> {
    // The delivery comes again, so a handler that stopped because it was lost has not failed.
    if (stemsFrom(error, delivery.signal)) return;
    const { retry, onError } = this.#options;
    this.#logger?.warn({ err: error }, "a handler threw");
    try {
      if (onError !== undefined) await onError(error, delivery);
      // Nothing will be retried once it has an outcome, and then only this call can report the error.
      else if (retry === undefined || delivery.settled) this.#fail(error);
    } catch (second) {
      this.#fail(second);
    }
    const lastAttempt = retry !== undefined && delivery.message.deliveryCount + 1 >= retry.attempts;
    if (!lastAttempt && retry?.delayMs !== undefined && !delivery.settled)
      await sleep(retry.delayMs, this.#stop.signal);
    if (delivery.settled) return;
    void (lastAttempt ? delivery.reject(messageOf(error)) : delivery.modify({ deliveryFailed: true }));
  }

  #fail(cause: unknown): void {
    this.#failure ??= new AmqpError("handler-failed", `A handler threw: ${messageOf(cause)}`, { cause });
    this.stop();
  }
}

/** Calls that take a signal throw its reason, or an error of their own with the reason as its cause. */
function stemsFrom(error: unknown, signal: AbortSignal): boolean {
  return signal.aborted && (error === signal.reason || (check.isObject(error) && error["cause"] === signal.reason));
}
