import { randomBytes } from "node:crypto";
import { createHistogram } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import type { Delivery, Receiver, Sender } from "../index.js";

export interface Load {
  readonly count?: number;
  readonly durationMs?: number;
  readonly rate?: number;
  readonly sizeBytes: number;
  readonly inFlight: number;
  readonly transient?: boolean;
}

/** A body starts with the run's mark and the time at which it was due. */
export const STAMP_BYTES = 16;
const MARK_BYTES = 8;

/** Sends messages, receives them again, and times both. */
export class BenchRun {
  /** In microseconds, from when each message was due. */
  readonly latencies = { accepted: createHistogram(), received: createHistogram() };
  sent = 0;
  accepted = 0;
  received = 0;
  readonly #load: Load;
  readonly #body: Buffer;
  readonly #startedAt = performance.now();
  #progressAt = this.#startedAt;
  #failure: { readonly error: unknown } | undefined = undefined;
  #wake: (() => void) | undefined = undefined;

  constructor(load: Load) {
    this.#load = load;
    this.#body = randomBytes(load.sizeBytes);
  }

  /** From the start until the last thing that happened. */
  get elapsedMs(): number {
    return this.#progressAt - this.#startedAt;
  }

  /** `signal` ends the sending. It fails if messages are under way and nothing happens for `patienceMs`. */
  async run(sender: Sender, receiver: Receiver, signal: AbortSignal, patienceMs: number): Promise<void> {
    const { count = Infinity, durationMs = Infinity, rate, inFlight, transient } = this.#load;
    this.#receive(receiver).catch((error: unknown) => this.#fail(error));
    const watch = setInterval(() => {
      if (this.#underWay === 0 || performance.now() - this.#progressAt < patienceMs) return;
      const { sent, accepted, received } = this;
      const state = `of ${sent} messages, ${accepted} were accepted and ${received} came back`;
      this.#fail(new Error(`Nothing has happened for ${patienceMs} ms: ${state}. Does another receiver take them?`));
    }, patienceMs / 4);
    try {
      const message = transient ? { durable: false, body: this.#body } : { body: this.#body };
      while (this.sent < count && !signal.aborted && this.#failure === undefined) {
        const now = performance.now();
        // Timing from the schedule keeps a stall from hiding the messages that it held up.
        const dueAt = rate === undefined ? now : this.#startedAt + (1000 * this.sent) / rate;
        if (Math.max(now, dueAt) - this.#startedAt >= durationMs) break;
        if (this.#underWay >= inFlight) await this.#change();
        else if (dueAt > now) await sleep(dueAt - now);
        else {
          if (this.#underWay === 0) this.#progressAt = now;
          this.#body.writeDoubleBE(dueAt, MARK_BYTES);
          this.sent++;
          sender.send(message).then(
            () => this.#record("accepted", dueAt),
            (error: unknown) => this.#fail(error),
          );
        }
      }
      while (this.#underWay > 0 && this.#failure === undefined) await this.#change();
    } finally {
      clearInterval(watch);
    }
    if (this.#failure !== undefined) throw this.#failure.error;
  }

  get #underWay(): number {
    return this.sent - Math.min(this.accepted, this.received);
  }

  async #receive(receiver: Receiver): Promise<void> {
    for await (const delivery of receiver) {
      this.#record("received", this.#dueTimeOf(delivery));
      void delivery.accept();
    }
  }

  #dueTimeOf({ message: { body } }: Delivery): number {
    const isOurs =
      body instanceof Uint8Array &&
      body.length === this.#body.length &&
      this.#body.compare(body, 0, MARK_BYTES, 0, MARK_BYTES) === 0;
    if (isOurs) return new DataView(body.buffer, body.byteOffset).getFloat64(MARK_BYTES);
    throw new Error("The address holds a message that this run did not send. It was left there: use an empty queue.");
  }

  #record(event: "accepted" | "received", dueAt: number): void {
    this.#progressAt = performance.now();
    this[event]++;
    this.latencies[event].record(Math.max(1, Math.round(1000 * (this.#progressAt - dueAt))));
    this.#wake?.();
  }

  #fail(error: unknown): void {
    this.#failure ??= { error };
    this.#wake?.();
  }

  async #change(): Promise<void> {
    await new Promise<void>((resolve) => (this.#wake = resolve));
    this.#wake = undefined;
  }
}
