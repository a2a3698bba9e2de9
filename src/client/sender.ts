import { AmqpError } from "../errors/amqp-error.js";
import type { LinkTerms } from "../link/attach.js";
import { Chunks } from "../link/chunks.js";
import { type Guarantee, NO_PAYLOAD } from "../link/delivery.js";
import type { Closure, Link, SendingEnd } from "../link/link.js";
import type { Outcome } from "../message/delivery-state.js";
import type { MessageInit } from "../message/message.js";
import { encodeAroundStream, streamSourceOf } from "../message/streamed.js";
import { LinkHandle, type OpenLink } from "./link-handle.js";
import { type SenderOptions, guaranteeOf } from "./link-options.js";
import * as check from "./options.js";
import type { Runtime } from "./runtime.js";
import { sendAll } from "./send-all.js";
import { SendQueue, notSent } from "./send-queue.js";
import { Send } from "./send.js";
import { StreamFeeder } from "./stream-feeder.js";
import { type WaitOptions, deferred, handled, onAbort, throwIfAborted, unlessAborted, waitFor } from "./waiting.js";

/** Options of `send`, `transfer` and `sendAll`. */
export type SendOptions = WaitOptions;

/** A message that is on its way. */
export interface Transfer {
  /** The receiver's outcome, whichever it is. Rejects if there will be none, as on an at-most-once link. */
  outcome(options?: WaitOptions): Promise<Outcome>;
}

/** Sends messages whose bodies are of type `B`, in order. A message is copied before the call returns. */
export interface Sender<B = unknown> extends OpenLink {
  /**
   * Resolves when the receiver has accepted the message; at most once, when the transport has it. Any other outcome
   * rejects, and the error's `fate` says whether the message may have been processed.
   */
  send(message: MessageInit<B>, options?: SendOptions): Promise<void>;
  /** Resolves as soon as there was credit and room for the message. */
  transfer(message: MessageInit<B>, options?: SendOptions): Promise<Transfer>;
  /** Pipelines the messages in bounded memory, and resolves when all are accepted. Stops at the first that is not. */
  sendAll(messages: Iterable<MessageInit<B>> | AsyncIterable<MessageInit<B>>, options?: SendOptions): Promise<void>;
}

const checkSendOptions = check.shape<SendOptions>({ signal: check.signal });

export class SenderHandle<B> extends LinkHandle implements Sender<B>, SendingEnd {
  readonly #runtime: Runtime;
  readonly #options: SenderOptions;
  readonly #guarantee: Guarantee;
  #queue!: SendQueue;
  /** Why no more can be sent. */
  #refusal: AmqpError | undefined = undefined;

  constructor(runtime: Runtime, terms: LinkTerms, options: SenderOptions) {
    super("sender", terms);
    this.#runtime = runtime;
    this.#options = options;
    this.#guarantee = guaranteeOf(options);
  }

  send(message: MessageInit<B>, options?: SendOptions): Promise<void> {
    let send: Send;
    try {
      send = this.#prepare(message, options);
    } catch (error) {
      return Promise.reject(notSent(error));
    }
    const accepted = new Promise<void>((resolve, reject) => {
      send.resolve = resolve;
      send.reject = reject;
    });
    this.#queue.add(send);
    if (options?.signal === undefined) return accepted;
    return accepted.finally(onAbort(options.signal, (error) => send.cancel(error)));
  }

  transfer(message: MessageInit<B>, options?: SendOptions): Promise<Transfer> {
    let send: Send;
    try {
      send = this.#prepare(message, options);
    } catch (error) {
      return Promise.reject(notSent(error));
    }
    const handed = deferred<Transfer>();
    const decided = deferred<Outcome>();
    send.takesAnyOutcome = true;
    send.onHanded = () => handed.resolve({ outcome: (wait) => this.#outcome(decided.promise, wait) });
    send.resolve = () => decided.resolve(send.state as Outcome);
    send.reject = (error) => {
      void handled(decided.promise);
      decided.reject(error);
      handed.reject(error);
    };
    this.#queue.add(send);
    if (send.handed || options?.signal === undefined) return handed.promise;
    return handed.promise.finally(onAbort(options.signal, (error) => (send.handed ? undefined : send.cancel(error))));
  }

  async sendAll(
    messages: Iterable<MessageInit<B>> | AsyncIterable<MessageInit<B>>,
    options: SendOptions = {},
  ): Promise<void> {
    checkSendOptions(options, "sendAll options");
    throwIfAborted(options.signal);
    return sendAll(messages, (message) => this.#prepare(message, undefined), this.#queue, options.signal);
  }

  override onJoin(link: Link): void {
    super.onJoin(link);
    this.#queue = new SendQueue(link, this.#runtime.payloads, this.#options);
  }

  onFlow(): void {
    this.#queue.onFlow();
  }

  onReceiverClosed(closure: Closure): void {
    this.#refusal ??= closure.error ?? new AmqpError("link-detached", "The peer closed the link");
    this.#queue.end(closure.error ?? this.#refusal);
    this.link.closeSender(closure);
    this.markClosed(closure.error);
  }

  protected override async shutDown(deadline: AbortSignal): Promise<void> {
    this.#refusal ??= new AmqpError("closed", "The sender is closed");
    await waitFor(this.#queue.emptied(), deadline);
    this.#queue.end(new AmqpError("closed", "The sender was closed before the send had an outcome"));
    await this.awaitResume(deadline);
    await this.leave((closure) => this.link.closeSender(closure));
  }

  #prepare(message: MessageInit<B>, options: SendOptions | undefined): Send {
    if (options !== undefined) {
      checkSendOptions(options, "send options");
      throwIfAborted(options.signal);
    }
    if (this.#refusal !== undefined) throw this.#refusal;
    this.#queue.throwIfFull();
    const { scheduler, payloads } = this.#runtime;
    const durable = this.#guarantee !== "at-most-once";
    const source = streamSourceOf(message);
    if (source === undefined) {
      const whole = new Send(scheduler, this.#queue, payloads.encode(message, durable), this.#guarantee);
      whole.slab = payloads.lastSlab;
      return whole;
    }
    const send = new Send(scheduler, this.#queue, NO_PAYLOAD, this.#guarantee);
    send.chunks = new Chunks();
    send.feeder = new StreamFeeder(send, source, encodeAroundStream(message, durable));
    return send;
  }

  async #outcome(decided: Promise<Outcome>, options: WaitOptions = {}): Promise<Outcome> {
    check.waitOptions(options, "outcome options");
    const outcome = await (options.signal === undefined ? decided : unlessAborted(decided, options.signal));
    if (this.#guarantee !== "at-most-once") return outcome;
    throw new AmqpError("outcome-unknown", "A message that is sent at most once has no outcome", { fate: "unknown" });
  }
}
