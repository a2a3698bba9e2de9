import type { Chained } from "../link/chain.js";
import { type Delivery, type Holder, NO_PAYLOAD } from "../link/delivery.js";
import type { DeliveryState } from "../message/delivery-state.js";
import type { Unsettled } from "./session.js";

/** The delivery has no id on the present session. */
export const NO_ID = -1;

const TAG_BYTES = 6;

export interface TransmissionOwner {
  onSenderChange(transmission: Transmission): void;
  onDisposition(transmission: Transmission, state: DeliveryState | undefined, settled: boolean): void;
}

/** What the first transfer of a resumed delivery says (section 3.4.6). */
export interface Resumption {
  readonly state: DeliveryState | undefined;
  /** Where in the payload to go on from. */
  readonly offset: number;
  readonly aborted: boolean;
}

/** A delivery as an outgoing link keeps it, until it is settled. */
export class Transmission implements Holder, Unsettled, Chained<Transmission> {
  readonly #owner: TransmissionOwner;
  readonly delivery: Delivery;
  /** Counts the link's deliveries. At 48 bits it does not come round to one that is still held. */
  readonly tag: number;
  previous: Transmission | undefined = undefined;
  next: Transmission | undefined = undefined;
  id = NO_ID;
  /** The receiver may know the tag. */
  announced = false;
  /** It was announced on an earlier attachment, so the receiver may have acted on it and had no id to say so with. */
  carriedOver = false;
  resumption: Resumption | undefined = undefined;
  /** The payload, or the chunk of it, that is being written, and how far that has got. */
  bytes = NO_PAYLOAD;
  offset = 0;
  /** How many frames have been written for it, on all attachments. */
  frames = 0;

  constructor(owner: TransmissionOwner, delivery: Delivery, tag: number) {
    this.#owner = owner;
    this.delivery = delivery;
    this.tag = tag;
  }

  /** Stops hearing of the delivery, which another link may hold by now. */
  letGo(): void {
    if (this.delivery.holder === this) this.delivery.holder = undefined;
  }

  onSenderChange(): void {
    this.#owner.onSenderChange(this);
  }

  onDisposition(state: DeliveryState | undefined, settled: boolean): void {
    this.#owner.onDisposition(this, state, settled);
  }
}

export function encodeTag(tag: number, bytes: Uint8Array = new Uint8Array(TAG_BYTES)): Uint8Array {
  const high = Math.floor(tag / 2 ** 32);
  bytes[0] = high >>> 8;
  bytes[1] = high;
  bytes[2] = tag >>> 24;
  bytes[3] = tag >>> 16;
  bytes[4] = tag >>> 8;
  bytes[5] = tag;
  return bytes;
}

/** Undefined for a tag that cannot be one of ours. */
export function decodeTag(bytes: Uint8Array): number | undefined {
  return bytes.length === TAG_BYTES ? bytes.reduce((tag, byte) => tag * 256 + byte, 0) : undefined;
}
