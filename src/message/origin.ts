import type { StreamBody } from "./body.js";
import { Layout } from "./layout.js";

/** The key under which a received message shows its {@link Origin}, to every copy of the library. */
export const ORIGIN = Symbol.for("linkwire.message");

/** A body that is not in the message's bytes, because it is still arriving or has yet to be produced. */
export interface Streaming {
  readonly body: StreamBody;
  /** Where the footer is. One that follows the body is known only once the body has ended. */
  trailer(): Layout;
}

/** The bytes behind a received message, which are what gets sent when it is forwarded. */
export class Origin extends Layout {
  streaming: Streaming | undefined = undefined;
  /** Delivery annotations end at each hop, unless `with()` put them there for the next one. */
  sendsDeliveryAnnotations = false;

  get trailer(): Layout {
    return this.streaming?.trailer() ?? this;
  }
}

export function originOf(message: unknown): Origin | undefined {
  return (message as { readonly [ORIGIN]?: Origin } | null | undefined)?.[ORIGIN];
}
