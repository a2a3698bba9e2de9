import { AmqpError, messageOf } from "../errors/amqp-error.js";
import type { Delivery } from "../link/delivery.js";
import { decodeMessage, withBody } from "../message/decode.js";
import { ACCEPTED } from "../message/delivery-state.js";
import type { Message } from "../message/message.js";
import { readStreamed } from "../message/streamed.js";
import { PayloadCollector, PayloadStream, tooLarge } from "./chunk-readers.js";
import { DeliveryHandle } from "./delivery.js";
import type { Inbox } from "./inbox.js";
import { type ReceiverOptions, guaranteeOf } from "./link-options.js";
import type { Logger } from "./runtime.js";
import { handled } from "./waiting.js";

/** Turns what a link delivers into messages for the inbox, and rejects what the application must not be given. */
export class Intake {
  readonly #inbox: Inbox;
  readonly #parse: ReceiverOptions["parse"];
  readonly #streaming: boolean;
  readonly #exactlyOnce: boolean;
  readonly #maxMessageBytes: number;
  readonly #logger: Logger | undefined;
  /** The heads of streams are read one after another, which keeps them in order. */
  #heads: Promise<void> = Promise.resolve();

  constructor(inbox: Inbox, options: ReceiverOptions, maxMessageBytes: number, logger: Logger | undefined) {
    this.#inbox = inbox;
    this.#parse = options.parse;
    this.#streaming = options.streaming === true;
    this.#exactlyOnce = guaranteeOf(options) === "exactly-once";
    this.#maxMessageBytes = maxMessageBytes;
    this.#logger = logger;
  }

  take(delivery: Delivery): void {
    const handle = new DeliveryHandle<unknown>(this.#inbox, delivery);
    const objection = this.#objection(delivery);
    if (objection === undefined && (this.#streaming || delivery.chunks !== undefined)) {
      return this.#takeInChunks(handle, delivery);
    }
    if (delivery.guarantee === "at-most-once") delivery.settle(ACCEPTED);
    try {
      if (objection !== undefined) throw objection;
      handle.message = this.#decode(delivery.payload);
    } catch (error) {
      delivery.discardChunks();
      this.#inbox.expect(handle);
      return this.#reject(handle, error);
    }
    this.#inbox.add(handle);
  }

  #objection({ format, guarantee, remote, senderState }: Delivery): AmqpError | undefined {
    // The low byte is a version, and later versions of the standard's format stay readable (section 2.8.11).
    if (format > 0xff) return unsupported("amqp:not-implemented", `message format ${format} is not supported`);
    if (senderState !== undefined)
      return unsupported("amqp:transaction:unknown-id", "a receiver knows no transactions");
    if (this.#exactlyOnce && guarantee !== "exactly-once" && remote !== undefined) {
      return unsupported("amqp:precondition-failed", "this address takes messages from exactly-once links only");
    }
    return undefined;
  }

  #takeInChunks(handle: DeliveryHandle<unknown>, delivery: Delivery): void {
    this.#inbox.expect(handle);
    const finish = (read: () => Message): void => {
      try {
        handle.message = read();
        this.#inbox.complete(handle);
      } catch (error) {
        this.#reject(handle, error);
      }
    };
    if (!this.#streaming) {
      return handle.readWith(
        new PayloadCollector(delivery, this.#maxMessageBytes, (result) =>
          result instanceof AmqpError ? this.#reject(handle, result) : finish(() => this.#decode(result)),
        ),
      );
    }
    if (delivery.guarantee === "at-most-once" && delivery.chunks === undefined) delivery.settle(ACCEPTED);
    const payload = new PayloadStream(delivery);
    handle.readWith(payload);
    this.#heads = this.#heads
      .then(() => readStreamed(payload, this.#maxMessageBytes))
      .then(
        (message) => finish(() => message),
        (error: unknown) => this.#reject(handle, error),
      );
  }

  #decode(payload: Uint8Array): Message {
    if (payload.length > this.#maxMessageBytes) throw tooLarge(this.#maxMessageBytes);
    const message = decodeMessage(payload);
    if (this.#parse === undefined) return message;
    const body = this.#parse(message.body, message);
    // An async parse may fail long before anyone awaits the body, and a bad message must not end the process.
    return withBody(message, body instanceof Promise ? handled(body) : body);
  }

  #reject(handle: DeliveryHandle<unknown>, error: unknown): void {
    const known = error instanceof AmqpError ? error : undefined;
    if (known?.code === "delivery-lost") return;
    this.#logger?.warn({ err: error }, "a message was rejected before it reached the application");
    const description = known?.description ?? messageOf(error);
    void handle.reject({ condition: known?.condition ?? "amqp:decode-error", description });
  }
}

function unsupported(condition: string, description: string): AmqpError {
  return new AmqpError("unsupported", `Cannot take the message: ${description}`, { condition, description });
}
