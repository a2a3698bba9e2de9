import type { MessageInit } from "../message/message.js";
import type { Links } from "./links.js";
import type { Sender } from "./sender.js";
import { ignore, onAbort, onTimeout } from "./waiting.js";

const MAX_SENDERS = 256;
/** A requester that takes no reply for this long is not kept waiting for. */
const REPLY_TIMEOUT_MS = 30_000;

/** A responder's links to its most recent reply addresses. */
export class ReplySenders {
  readonly #links: Links;
  /** Least recently used first. */
  readonly #senders = new Map<string, Promise<Sender>>();
  readonly #closing = new AbortController();

  constructor(links: Links) {
    this.#links = links;
  }

  async send(address: string, reply: MessageInit): Promise<void> {
    const sender = this.#senders.get(address) ?? this.#open(address);
    this.#senders.delete(address);
    this.#senders.set(address, sender);
    if (this.#senders.size > MAX_SENDERS) void this.#close(this.#senders.keys().next().value!, REPLY_TIMEOUT_MS);
    await (await sender).send(reply);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([...this.#senders.keys()].map((address) => this.#close(address, 0)));
  }

  #open(address: string): Promise<Sender> {
    const attempt = new AbortController();
    const cancelTimer = onTimeout(REPLY_TIMEOUT_MS, () => attempt.abort("the reply address did not answer"));
    const stopListening = onAbort(this.#closing.signal, () => attempt.abort("the responder closed"));
    const opening = this.#links
      .openSender(address, { sendTimeoutMs: REPLY_TIMEOUT_MS, signal: attempt.signal })
      .finally(cancelTimer)
      .finally(stopListening);
    const forget = (): void => {
      if (this.#senders.get(address) === opening) this.#senders.delete(address);
    };
    opening.then((sender) => sender.closed).then(forget, forget);
    return opening;
  }

  async #close(address: string, timeoutMs: number): Promise<void> {
    const opening = this.#senders.get(address);
    this.#senders.delete(address);
    await opening?.then((sender) => sender.close({ timeoutMs }), ignore);
  }
}
