import { AmqpError, invalidArgument } from "../errors/amqp-error.js";
import type { Link } from "../link/link.js";
import { type Deferred, deferred, onTimeout, unlessAborted } from "./waiting.js";

const DEFAULT_WINDOW = 100;

/** Decides how much credit a receiver's link has. */
export class Credit {
  readonly #link: Link;
  readonly #manual: boolean;
  readonly #fixed: boolean;
  #window: number;
  /** Deliveries that are buffered or have no outcome yet. */
  #outstanding = 0;
  #paused = false;
  /** Manual credit that waits for `resume`. */
  #parked = 0;
  #drained: Deferred<void> | undefined = undefined;
  /** How many calls wait for the drain. It is called off when the last gives up. */
  #drainers = 0;

  constructor(link: Link, option: number | "manual" | undefined) {
    this.#link = link;
    this.#manual = option === "manual";
    this.#fixed = option !== undefined;
    this.#window = option === "manual" ? 0 : (option ?? DEFAULT_WINDOW);
    this.#topUp();
  }

  /** Widens a window that the user left to us. */
  allowFor(deliveries: number): void {
    if (this.#fixed || deliveries <= this.#window) return;
    this.#window = deliveries;
    if (!this.#paused && this.#drained === undefined) this.#link.grant(this.#window - this.#outstanding);
  }

  onArrival(): void {
    this.#outstanding++;
    if (this.#parked > 0) this.#parked--;
    this.#topUp();
  }

  /** `unseen` says that the application never got the delivery, and so is still owed one. */
  onRetired(unseen: boolean): void {
    this.#outstanding--;
    if (this.#manual && unseen) this.add(1);
    else this.#topUp();
  }

  add(count: number): void {
    if (!this.#manual) throw invalidArgument('addCredit needs a receiver that was opened with credit: "manual"');
    if (this.#paused) this.#parked += count;
    else this.#link.grant(this.#link.credit + count, this.#link.draining);
  }

  pause(): void {
    if (this.#manual) this.#parked += this.#link.credit;
    this.#paused = true;
    this.#link.grant(0, this.#link.draining);
  }

  resume(): void {
    this.#paused = false;
    if (this.#manual) this.add(this.#parked);
    this.#parked = 0;
    this.#topUp();
  }

  async drain(timeoutMs: number, signal: AbortSignal | undefined): Promise<void> {
    if (this.#link.credit === 0) return;
    const drained = deferred();
    (this.#drained ??= deferred()).promise.then(drained.resolve, drained.reject);
    this.#drainers++;
    this.#link.grant(this.#link.credit, true);
    const cancelTimer = onTimeout(timeoutMs, () => {
      drained.reject(new AmqpError("timeout", `The sender did not drain within ${timeoutMs} ms`, { retryable: true }));
    });
    try {
      await unlessAborted(drained.promise, signal);
    } finally {
      cancelTimer();
      if (--this.#drainers === 0 && this.#drained !== undefined) {
        this.#link.grant(this.#link.credit);
        this.onDrained();
      }
    }
  }

  onDrained(): void {
    this.#drained?.resolve();
    this.#drained = undefined;
    this.#topUp();
  }

  /** The link is ending. */
  stop(reason: AmqpError): void {
    this.#drained?.reject(reason);
    this.#drained = undefined;
    this.pause();
  }

  /** Waiting until half is used keeps flows rare, and never withholds credit from a sender that has run out. */
  #topUp(): void {
    const link = this.#link;
    if (link.credit * 2 >= this.#window || this.#paused || this.#drained !== undefined) return;
    const free = this.#window - this.#outstanding;
    if (free > link.credit) link.grant(free);
  }
}
